import java.io.*;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.*;

/** A keyed actor that keeps the longest text of each key. It speaks docs/protocol.md with the JDK alone. */
public class Longest {
    /** The field to look at. */
    String of;

    /** One key: its state, which is null at first, and its place in the request. */
    static final class Key {
        int index;
        String longest;
    }

    void receive(Key key, Map<String, Object> record, Out reply) {
        if (!(record.get(of) instanceof String text)) {
            throw new IllegalArgumentException(of + " is not text");
        }
        if (key.longest == null || length(text) > length(key.longest)) {
            key.longest = text;
            var row = new TreeMap<String, Object>(Map.of("length", length(text), "longest", text));
            reply.tag('E').uvarint(key.index).text("").fields(row);
        }
    }

    static long length(String text) {
        return text.codePointCount(0, text.length());
    }

    Out answer(In request) {
        Out reply = new Out().tag('d');
        int ask = request.data.get();
        switch (ask) {
            case 'D' -> reply.value(Map.of("version", 1L, "steps", List.of(Map.of(
                "name", "longest", "kind", "actor", "summary", "Keeps the longest text of each key.",
                "options", List.of(Map.of(
                    "name", "of", "type", "text", "required", true, "doc", "The field that holds the text."))))));
            case 'P', 'O' -> {
                request.text(); // the kind and the name, of which this program has one
                request.text();
                of = (String) ((Map<?, ?>) request.value()).get("of");
                if (ask == 'P') {
                    reply.value(Map.of("reads", List.of(of)));
                }
            }
            case 'R' -> receiveAll(request, reply);
            default -> throw new IllegalStateException("this actor has no timers and no tick");
        }
        return reply;
    }

    void receiveAll(In request, Out reply) {
        request.varint(); // the time
        Key[] keys = new Key[(int) request.uvarint()];
        for (int i = 0; i < keys.length; i++) {
            keys[i] = new Key();
            keys[i].index = i;
            request.value(); // the key itself
            byte[] state = request.sized();
            keys[i].longest = state.length == 0 ? null : (String) new In(state).value();
            request.data.get(); // no timer
        }
        for (int index = 0; request.data.hasRemaining(); ) {
            for (Map<String, Object> record : request.block()) {
                int key = (int) request.uvarint();
                if (key == 0) {
                    continue;
                }
                try {
                    receive(keys[key - 1], record, reply);
                } catch (IllegalArgumentException e) {
                    reply.tag('X').uvarint(index).text(e.getMessage());
                }
                index++;
            }
        }
        for (Key key : keys) {
            if (key.longest != null) {
                reply.tag('S').uvarint(key.index).sized(new Out().value(key.longest).toByteArray()).tag(0);
            }
        }
    }

    public static void main(String[] args) throws IOException {
        var in = new DataInputStream(System.in);
        var out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)));
        System.setOut(System.err);
        // A call that hangs does not see the end of input.
        ProcessHandle.current().parent().ifPresent(weir -> weir.onExit().thenRun(() -> Runtime.getRuntime().halt(1)));
        for (var plugin = new Longest(); in.read() >= 0; out.flush()) {
            Out reply = plugin.answer(new In(in.readNBytes(in.readInt())));
            out.write(0xF7);
            out.writeInt(reply.size());
            reply.writeTo(out);
        }
    }

    /** Reads the protocol's encodings. */
    static final class In {
        final ByteBuffer data;

        In(byte[] bytes) {
            data = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
        }

        long uvarint() {
            byte b = data.get();
            return b >= 0 ? b : b & 127 | uvarint() << 7;
        }

        long varint() {
            long n = uvarint();
            return n >>> 1 ^ -(n & 1);
        }

        byte[] sized() {
            byte[] bytes = new byte[(int) uvarint()];
            data.get(bytes);
            return bytes;
        }

        String text() {
            return new String(sized(), StandardCharsets.UTF_8);
        }

        Object value() {
            int head = data.get() & 255;
            return switch (head & 15) {
                case 2 -> varint() != 0;
                case 3 -> varint();
                case 4 -> BigDecimal.valueOf(varint(), head >> 4);
                case 5 -> data.getDouble();
                case 6 -> new BigDecimal(text());
                case 7 -> Instant.EPOCH.plusNanos(data.getLong());
                case 8 -> text();
                case 9 -> {
                    var items = new ArrayList<Object>();
                    for (long n = uvarint(); n > 0; n--) {
                        items.add(value());
                    }
                    yield items;
                }
                case 10 -> {
                    var fields = new LinkedHashMap<String, Object>();
                    for (long n = uvarint(); n > 0; n--) {
                        fields.put(text(), value());
                    }
                    yield fields;
                }
                default -> null;
            };
        }

        /** Reads an actor's block, which has times and no identities. */
        List<Map<String, Object>> block() {
            int flags = data.get();
            var records = new ArrayList<Map<String, Object>>();
            for (long n = uvarint(); n > 0; n--) {
                records.add(new LinkedHashMap<>());
            }
            for (long n = uvarint(); n > 0; n--) {
                String name = text();
                records.forEach(record -> record.put(name, value()));
            }
            for (int n = Integer.bitCount(flags & 3) * records.size(); n > 0; n--) {
                varint();
            }
            return records;
        }
    }

    /** Writes the protocol's encodings. */
    static final class Out extends ByteArrayOutputStream {
        Out tag(int b) {
            write(b);
            return this;
        }

        Out uvarint(long n) {
            return n >>> 7 == 0 ? tag((int) n) : tag((int) n | 128).uvarint(n >>> 7);
        }

        Out sized(byte[] bytes) {
            uvarint(bytes.length).writeBytes(bytes);
            return this;
        }

        Out text(String text) {
            return sized(text.getBytes(StandardCharsets.UTF_8));
        }

        Out fields(Map<?, ?> fields) {
            uvarint(fields.size());
            fields.forEach((name, value) -> text((String) name).value(value));
            return this;
        }

        Out value(Object value) {
            if (value instanceof Boolean b) {
                return tag(2).uvarint(b ? 2 : 0);
            } else if (value instanceof Long n) {
                return tag(3).uvarint(n << 1 ^ n >> 63);
            } else if (value instanceof String text) {
                return tag(8).text(text);
            } else if (value instanceof List<?> items) {
                tag(9).uvarint(items.size());
                items.forEach(this::value);
                return this;
            }
            return tag(10).fields((Map<?, ?>) value);
        }
    }
}
