// The driver for kafkajs; see drivers_test.go.
const readline = require("node:readline");
const { Kafka, ConfigResourceTypes, logLevel } = require("kafkajs");

const [bootstrap, topic, role] = process.argv.slice(2);
const kafka = new Kafka({ brokers: bootstrap.split(","), logLevel: logLevel.WARN });
const input = () => readline.createInterface({ input: process.stdin });

async function produce() {
  const producer = kafka.producer();
  await producer.connect();
  for await (const line of input()) {
    await producer.send({ topic, messages: [{ key: line, value: line }] });
  }
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: topic });
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) fail(payload.error);
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => console.log(`record ${message.value}`) });
}

async function admin() {
  const client = kafka.admin();
  await client.connect();
  const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
  const retention = (value) => [{ name: "retention.ms", value }];
  const commands = {
    create: (count) =>
      client.createTopics({ topics: [{ topic, numPartitions: Number(count), configEntries: retention("3600000") }] }),
    describe: async () => {
      const { topics } = await client.fetchTopicMetadata({ topics: [topic] });
      const { resources } = await client.describeConfigs({ resources: [{ ...resource, configNames: ["retention.ms"] }] });
      console.log(`described ${topics[0].partitions.length} ${resources[0].configEntries[0].configValue}`);
    },
    alter: (ms) => client.alterConfigs({ resources: [{ ...resource, configEntries: retention(ms) }] }),
    grow: (count) => client.createPartitions({ topicPartitions: [{ topic, count: Number(count) }] }),
    delete: () => client.deleteTopics({ topics: [topic] }),
  };
  for await (const line of input()) {
    const [command, argument] = line.split(" ");
    await commands[command](argument);
    console.log(`done ${line}`);
  }
  await client.disconnect();
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

({ produce, consume, admin })[role]().catch(fail);
