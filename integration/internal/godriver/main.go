// Command godriver is the driver for franz-go and for sarama, as
// interop/drivers_test.go describes drivers.
//
// Usage: godriver franz-go|sarama BOOTSTRAP TOPIC produce|consume|admin
package main

import (
	"bufio"
	"fmt"
	"iter"
	"log"
	"os"
	"strconv"
	"strings"
)

const retention = "retention.ms"

// client is what a driver needs of a library, for one topic.
type client interface {
	produce(lines iter.Seq[string]) error
	consume(each func(value []byte)) error
	admin() (admin, error)
}

type admin interface {
	create(partitions int32, retentionMs string) error
	describe() (partitions int, retentionMs string, err error)
	alter(retentionMs string) error
	grow(partitions int32) error
	delete() error
}

func main() {
	seeds, topic := strings.Split(os.Args[2], ","), os.Args[3]
	c := map[string]client{"franz-go": &franz{seeds: seeds, topic: topic}, "sarama": &saramaClient{seeds: seeds, topic: topic}}[os.Args[1]]
	var err error
	switch os.Args[4] {
	case "produce":
		err = c.produce(input)
	case "consume":
		err = c.consume(func(value []byte) { fmt.Printf("record %s\n", value) })
	case "admin":
		err = administer(c)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func input(yield func(string) bool) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() && yield(lines.Text()) {
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}

func administer(c client) error {
	a, err := c.admin()
	if err != nil {
		return err
	}
	for line := range input {
		command, argument, _ := strings.Cut(line, " ")
		count, _ := strconv.Atoi(argument) // zero where the command takes none
		switch command {
		case "create":
			err = a.create(int32(count), "3600000")
		case "describe":
			var ms string
			count, ms, err = a.describe()
			fmt.Println("described", count, ms)
		case "alter":
			err = a.alter(argument)
		case "grow":
			err = a.grow(int32(count))
		case "delete":
			err = a.delete()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
		fmt.Println("done", line)
	}
	return nil
}
