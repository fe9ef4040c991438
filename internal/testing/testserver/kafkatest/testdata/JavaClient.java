import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Kafka's own client behind HTTP on loopback, so that no test waits for a JVM to start. It compiles with every version
 * from 0.11 on. The query of a request names the brokers, and for most a topic.
 */
public final class JavaClient {
    private interface Action {
        String run(Map<String, String> query, BufferedReader body) throws Exception;
    }

    private JavaClient() {}

    public static void main(String[] args) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/count", exchange -> answer(exchange, (query, body) -> countBrokers(query)));
        server.createContext("/read", exchange -> answer(exchange, (query, body) -> read(query)));
        server.createContext("/write", exchange -> answer(exchange, JavaClient::write));
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    private static void answer(HttpExchange exchange, Action action) throws IOException {
        Map<String, String> query = new HashMap<>();
        for (String pair : exchange.getRequestURI().getQuery().split("&")) {
            String[] parts = pair.split("=", 2);
            query.put(parts[0], parts[1]);
        }
        int status = 200;
        String text;
        try {
            text = action.run(query, new BufferedReader(new InputStreamReader(exchange.getRequestBody(), UTF_8)));
        } catch (Exception e) {
            status = 500;
            text = e.toString();
        }
        exchange.sendResponseHeaders(status, 0);
        exchange.getResponseBody().write(text.getBytes(UTF_8));
        exchange.close();
    }

    private static Map<String, Object> settings(Map<String, String> query) {
        Map<String, Object> settings = new HashMap<>();
        settings.put("bootstrap.servers", query.get("brokers"));
        return settings;
    }

    private static String countBrokers(Map<String, String> query) throws Exception {
        try (AdminClient admin = AdminClient.create(settings(query))) {
            return Integer.toString(admin.describeCluster().nodes().get(10, TimeUnit.SECONDS).size());
        }
    }

    /** Returns a topic's committed records as lines of JSON. A topic that is missing has none. */
    private static String read(Map<String, String> query) throws ReflectiveOperationException {
        Map<String, Object> settings = settings(query);
        settings.put("isolation.level", "read_committed");
        settings.put("enable.auto.commit", "false");
        settings.put("auto.offset.reset", "earliest");
        settings.put("allow.auto.create.topics", "false");
        settings.put("fetch.max.wait.ms", "10");
        StringBuilder lines = new StringBuilder();
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            List<TopicPartition> partitions = new ArrayList<>();
            for (PartitionInfo info : consumer.listTopics().getOrDefault(query.get("topic"), new ArrayList<>())) {
                partitions.add(new TopicPartition(info.topic(), info.partition()));
            }
            if (partitions.isEmpty()) {
                return "";
            }
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (ConsumerRecord<?, ?> record : poll(consumer)) {
                    lines.append(String.format("{\"partition\":%d,\"key\":%s,\"value\":%s}%n",
                            record.partition(), toJson(record.key()), toJson(record.value())));
                }
            }
        }
        return lines.toString();
    }

    /** Kafka 2 added the form that takes a Duration, and Kafka 4 removed the other. */
    private static ConsumerRecords<?, ?> poll(KafkaConsumer<?, ?> consumer) throws ReflectiveOperationException {
        Object records;
        try {
            records = KafkaConsumer.class.getMethod("poll", Duration.class).invoke(consumer, Duration.ofMillis(20));
        } catch (NoSuchMethodException e) {
            records = KafkaConsumer.class.getMethod("poll", long.class).invoke(consumer, 20L);
        }
        return (ConsumerRecords<?, ?>) records;
    }

    private static String toJson(Object data) {
        return data == null ? "null" : '"' + Base64.getEncoder().encodeToString((byte[]) data) + '"';
    }

    /** Writes each line of the body as a record. Any text before a tab is its key. */
    private static String write(Map<String, String> query, BufferedReader body) throws Exception {
        Map<String, Object> settings = settings(query);
        settings.put("acks", "all");
        settings.put("compression.type", query.get("compression"));
        StringSerializer text = new StringSerializer();
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(settings, text, text)) {
            List<Future<?>> sent = new ArrayList<>();
            for (String line = body.readLine(); line != null; line = body.readLine()) {
                int tab = line.indexOf('\t');
                String key = tab < 0 ? null : line.substring(0, tab);
                sent.add(producer.send(new ProducerRecord<>(query.get("topic"), key, line.substring(tab + 1))));
            }
            for (Future<?> outcome : sent) {
                outcome.get();
            }
        }
        return "";
    }
}
