import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The driver for Apache Kafka's Java client; see drivers_test.go. Further arguments are settings: KEY=VALUE. */
public class JavaDriver {
    private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in, UTF_8));

    public static void main(String[] args) throws Exception {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[0]));
        for (var setting : List.of(args).subList(3, args.length)) {
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        }
        switch (args[2]) {
            case "produce" -> produce(settings, args[1]);
            case "consume" -> consume(settings, args[1]);
            case "admin" -> admin(settings, args[1]);
            default -> throw new IllegalArgumentException(args[2]);
        }
    }

    private static void produce(Map<String, Object> settings, String topic) throws Exception {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (String line; (line = INPUT.readLine()) != null; ) {
                producer.send(new ProducerRecord<>(topic, line, line), (metadata, error) -> {
                    if (error != null) {
                        error.printStackTrace();
                        Runtime.getRuntime().halt(1);
                    }
                });
            }
        }
    }

    private static void consume(Map<String, Object> settings, String topic) {
        settings.putAll(Map.of("group.id", topic, "auto.offset.reset", "earliest"));
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> print("record " + record.value()));
            }
        }
    }

    private static void admin(Map<String, Object> settings, String topic) throws Exception {
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        try (var admin = Admin.create(settings)) {
            for (String line; (line = INPUT.readLine()) != null; ) {
                var words = line.split(" ");
                switch (words[0]) {
                    case "create" -> {
                        var wanted = new NewTopic(topic, Optional.of(Integer.valueOf(words[1])), Optional.empty());
                        admin.createTopics(List.of(wanted.configs(Map.of("retention.ms", "3600000")))).all().get();
                    }
                    case "describe" -> {
                        var partitions = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
                        var configs = admin.describeConfigs(List.of(resource)).all().get().get(resource);
                        print("described " + partitions.size() + " " + configs.get("retention.ms").value());
                    }
                    case "alter" -> {
                        var set = new AlterConfigOp(new ConfigEntry("retention.ms", words[1]), AlterConfigOp.OpType.SET);
                        admin.incrementalAlterConfigs(Map.of(resource, List.of(set))).all().get();
                    }
                    case "grow" ->
                        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(Integer.parseInt(words[1])))).all().get();
                    case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
                    default -> throw new IllegalArgumentException(line);
                }
                print("done " + line);
            }
        }
    }

    /** One write a line, so that no warning lands inside it. */
    private static void print(String line) {
        System.out.writeBytes((line + "\n").getBytes(UTF_8));
        System.out.flush();
    }
}
