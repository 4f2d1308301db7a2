import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.stream.Stream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Copies a topic with the exactly-once sink, from the last checkpoint of an earlier run if there is one. */
public class FlinkCopy {
  public static void main(String[] args) throws Exception {
    Path checkpoints = Path.of(args[1]);
    Configuration config = new Configuration();
    config.setString("execution.checkpointing.dir", checkpoints.toUri().toString());
    config.setString("execution.checkpointing.interval", "500 ms");
    config.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    // A failure must end the job, where a restart would hide it.
    config.setString("restart-strategy.type", "none");
    for (String key : new String[] {"rest.bind-address", "rest.address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      config.setString(key, "127.0.0.1");
    }
    try (Stream<Path> files = Files.walk(checkpoints)) {
      files.filter(file -> file.endsWith("_metadata"))
          .max(Comparator.comparingLong(file -> file.toFile().lastModified()))
          .ifPresent(file -> config.setString("execution.state-recovery.path", file.toUri().toString()));
    }

    KafkaSource<String> source = KafkaSource.<String>builder()
        .setBootstrapServers(args[0])
        .setTopics("numbers")
        .setGroupId("flink")
        .setValueOnlyDeserializer(new SimpleStringSchema())
        .build();
    KafkaSink<String> sink = KafkaSink.<String>builder()
        .setBootstrapServers(args[0])
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
        .setTransactionalIdPrefix("flink")
        // Flink's default, an hour, is more than Kafka or Tarn allows.
        .setProperty("transaction.timeout.ms", "600000")
        .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
            .setTopic("copies")
            .setKeySerializationSchema(new SimpleStringSchema())
            .setValueSerializationSchema(new SimpleStringSchema())
            .build())
        .build();

    StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(1, config);
    flink.fromSource(source, WatermarkStrategy.noWatermarks(), "numbers").uid("source").sinkTo(sink).uid("sink");
    flink.execute();
  }
}
