import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * With each file of settings, writes a record to the topic "logins" and reads it back. Prints the file's name, and
 * "in" or "refused". With a file named "again", it first writes until it has logged in again on one connection.
 */
public class LogIn {
    public static void main(String[] files) throws Exception {
        for (var file : files) {
            var settings = new Properties();
            settings.load(Files.newBufferedReader(Path.of(file)));
            var name = Path.of(file).getFileName().toString();
            try {
                read(settings, write(settings, name), name);
                System.out.println(name + " in");
            } catch (ExecutionException e) {
                System.out.println(name + (e.getCause() instanceof AuthenticationException ? " refused" : " " + e));
            }
        }
    }

    private static long write(Properties settings, String name) throws Exception {
        settings.put("enable.idempotence", "false"); // or a refusal comes wrapped
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            while (true) {
                var offset = producer.send(new ProducerRecord<>("logins", name)).get().offset();
                if (!name.equals("again") || renewals(producer) > 0) {
                    return offset;
                }
                Thread.sleep(100);
            }
        }
    }

    private static double renewals(Producer<?, ?> producer) {
        return producer.metrics().values().stream()
                .filter(metric -> metric.metricName().name().equals("successful-reauthentication-total"))
                .mapToDouble(metric -> (Double) metric.metricValue())
                .sum();
    }

    private static void read(Properties settings, long offset, String name) {
        var partition = new TopicPartition("logins", 0);
        settings.put("fetch.max.wait.ms", "10");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            if (!consumer.poll(Duration.ofMinutes(2)).iterator().next().value().equals(name)) {
                throw new AssertionError("another record is at " + offset);
            }
        }
    }
}
