import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;

/** Counts numbers by their last digit, through a repartition topic and a store with a changelog. */
public class CountDigits {
  public static void main(String[] args) {
    Properties config = new Properties();
    config.put("bootstrap.servers", args[0]);
    config.put("state.dir", args[1]);
    config.put("application.id", "digits");
    config.put("processing.guarantee", "exactly_once_v2");
    config.put("default.key.serde", Serdes.StringSerde.class);
    config.put("default.value.serde", Serdes.StringSerde.class);
    // Without a cache, every step of a count is emitted.
    config.put("statestore.cache.max.bytes", 0);
    // The killed run's membership ends sooner.
    config.put("session.timeout.ms", 10_000);

    StreamsBuilder builder = new StreamsBuilder();
    builder.<String, String>stream("numbers")
        .groupBy((key, number) -> number.substring(number.length() - 1))
        .count(Materialized.as("counts"))
        .toStream()
        .mapValues(count -> count.toString())
        .to("counts");
    new KafkaStreams(builder.build(), config).start();
  }
}
