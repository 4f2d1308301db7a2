package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// shownLogLines is how much of each log a failed test prints.
const shownLogLines = 80

// Command says how to run a program.
type Command struct {
	Path  string
	Args  []string
	Env   []string // KEY=value, added to the test's environment
	Dir   string   // default: an empty temporary folder
	Stdin io.Reader
}

// Process is a program that a test may stop and start again. Changes to its
// Command hold from the next start.
type Process struct {
	Command
	Name string

	t       testing.TB
	logPath string
	ready   func() error // nil for a program that is no server
	run     *run         // the latest one
}

// run is one life of a process.
type run struct {
	cmd      *exec.Cmd
	exited   chan struct{}
	expected bool // the test asked for its end, or waited for it
}

// Spawn starts a program in the background. Its output and errors go to one
// log. If it ends in failure, and the test did not wait for that, the test fails.
func Spawn(t testing.TB, name string, c Command) *Process {
	t.Helper()
	p := newProcess(t, name, c, nil)
	p.Launch()
	return p
}

// Serve starts a server and waits until ready returns nil, as every later
// Start does.
func Serve(t testing.TB, name string, c Command, ready func() error) *Process {
	t.Helper()
	p := newProcess(t, name, c, ready)
	p.Start()
	return p
}

// Run runs a program to its end, which must be a success, and returns its
// standard output.
func Run(t testing.TB, c Command) string {
	t.Helper()
	p := newProcess(t, filepath.Base(c.Path), c, nil)
	var stdout bytes.Buffer
	p.launch(&stdout)
	require.Zero(t, p.Wait(), "exit status of %s, which printed:\n%s", p.Name, tail(stdout.String()))
	return stdout.String()
}

func newProcess(t testing.TB, name string, c Command, ready func() error) *Process {
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	p := &Process{Command: c, Name: name, t: t, ready: ready, logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() && p.Log() != "" {
			t.Logf("log of %s:\n%s", p.Name, tail(p.Log()))
			p.keepLog()
		}
	})
	return p
}

// Launch starts the process and does not wait for it to be ready.
func (p *Process) Launch() {
	p.t.Helper()
	p.launch(nil)
}

func (p *Process) launch(stdout io.Writer) {
	p.t.Helper()
	require.False(p.t, p.Running(), "%s is already running", p.Name)
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(p.t, err)
	defer log.Close()
	if stdout == nil {
		stdout = log
	}

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.Dir, append(environment(), p.Env...), childAttributes()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.Stdin, stdout, log
	cmd.WaitDelay = time.Second
	require.NoError(p.t, cmd.Start())

	r := &run{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is read from cmd.ProcessState
		close(r.exited)
	}()
	p.run = r
}

// environment is the test's own, without what would configure Tarn or send a
// cloud SDK anywhere but to the test's bucket.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "TARN_") || strings.HasPrefix(v, "AWS_")
	})
	return append(env,
		"AWS_ACCESS_KEY_ID="+AccessKey,
		"AWS_SECRET_ACCESS_KEY="+SecretKey,
		"AWS_REGION="+Region,
		"AWS_EC2_METADATA_DISABLED=true",
	)
}

// Start starts the process and waits until it is ready.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	p.WaitReady()
}

// WaitReady waits until a server takes requests.
func (p *Process) WaitReady() {
	p.t.Helper()
	if p.ready != nil {
		p.Eventually("be ready", p.ready)
	}
}

// WaitFor waits until the log holds text.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	p.Eventually(fmt.Sprintf("print %q", text), func() error {
		if !strings.Contains(p.Log(), text) {
			return os.ErrNotExist
		}
		return nil
	})
}

// Eventually is the function of that name, but fails as soon as the process
// has ended.
func (p *Process) Eventually(what string, check func() error) {
	p.t.Helper()
	Eventually(p.t, p.Name+" to "+what, func() error {
		running := p.Running()
		err := check()
		if err != nil && !running {
			p.run.expected = true
			p.t.Fatalf("%s ended (%s) before it could %s: %v", p.Name, p.run.cmd.ProcessState, what, err)
		}
		return err
	})
}

// Running reports whether the process is alive, paused or not.
func (p *Process) Running() bool {
	if p.run == nil {
		return false
	}
	select {
	case <-p.run.exited:
		return false
	default:
		return true
	}
}

// PID is the id of the latest run.
func (p *Process) PID() int { return p.run.cmd.Process.Pid }

// Signal sends a signal to the process and its children, if it is running.
func (p *Process) Signal(sig syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), sig) // fails only if it has just ended
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	if p.run == nil {
		return
	}
	if !p.Running() && !p.run.expected && !p.run.cmd.ProcessState.Success() {
		p.t.Errorf("%s ended by itself: %s", p.Name, p.run.cmd.ProcessState)
	}
	p.run.expected = true
	p.Signal(syscall.SIGKILL)
	<-p.run.exited
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	const javaOnSIGTERM = 128 + int(syscall.SIGTERM)
	require.Contains(p.t, []int{0, javaOnSIGTERM}, p.Wait(), "exit status of %s after SIGTERM", p.Name)
}

// Restart is Stop, then Start.
func (p *Process) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

// Pause freezes the process, as a long stall of its machine would.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Wait waits for the process to end and returns its exit status, which is -1
// after a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	p.run.expected = true
	select {
	case <-p.run.exited:
	case <-time.After(Patience):
		// Go and Java both answer SIGQUIT by logging their stacks.
		p.Signal(syscall.SIGQUIT)
		time.Sleep(time.Second)
		p.t.Fatalf("%s did not end", p.Name)
	}
	return p.run.cmd.ProcessState.ExitCode()
}

// Log is what all runs of the process have printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.logPath) // absent before the first run
	return string(log)
}

// keepLog saves the whole log, when the test's output shows only its end.
func (p *Process) keepLog() {
	log := p.Log()
	if tail(log) == log {
		return
	}
	f, err := os.CreateTemp("", "tarn-test-*.log")
	if err != nil {
		return
	}
	defer f.Close()
	if _, err := f.WriteString(log); err == nil {
		p.t.Logf("the whole log of %s is in %s", p.Name, f.Name())
	}
}

// tail is the end of a log, or the start of the crash that it ends in.
func tail(log string) string {
	for _, crash := range []string{"\npanic: ", "\nfatal error: "} {
		if at := strings.Index(log, crash); at >= 0 {
			lines := strings.SplitAfter(log[at+1:], "\n")
			return strings.Join(lines[:min(len(lines), shownLogLines)], "")
		}
	}
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(0, len(lines)-shownLogLines):], "")
}
