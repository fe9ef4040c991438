// Prints the Avro files in a folder as Avro's own library reads them, and then writes one there in each codec.

import java.io.File;
import java.io.PrintStream;
import java.util.Arrays;
import org.apache.avro.Schema;
import org.apache.avro.file.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.DecoderFactory;

public class Recode {
    public static void main(String[] args) throws Exception {
        PrintStream out = new PrintStream(System.out, true, "UTF-8");
        GenericData data = new GenericData();
        data.addLogicalTypeConversion(new org.apache.avro.Conversions.DecimalConversion());
        data.addLogicalTypeConversion(new org.apache.avro.data.TimeConversions.TimestampMicrosConversion());
        File[] files = new File(args[0]).listFiles();
        Arrays.sort(files);
        for (File file : files)
            for (Object row : new DataFileReader<>(file, new GenericDatumReader<>(null, null, data))) out.println(data.toString(row));

        Schema schema = new Schema.Parser().parse("""
            {"type": "record", "name": "Node", "namespace": "a.b", "fields": [
              {"name": "suit", "type": {"type": "enum", "name": "Suit", "symbols": ["CLUBS", "HEARTS"]}},
              {"name": "price", "type": {"type": "fixed", "name": "Price", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 3}},
              {"name": "day", "type": {"type": "int", "logicalType": "date"}},
              {"name": "at", "type": {"type": "long", "logicalType": "local-timestamp-millis"}},
              {"name": "any", "type": {"type": "map", "values": ["float", "bytes", "Suit"]}},
              {"name": "next", "type": ["null", "a.b.Node"]}]}""");
        String fields = """
            "suit": "HEARTS", "price": "\\u00ff\\u00f6", "day": -1, "at": 1500,
            "any": {"f": {"float": 0.1}}, "next":""";
        String json = "{" + fields + "{\"a.b.Node\": {" + fields + "null}}}";
        Object row = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, json));
        for (String codec : "null deflate snappy bzip2 zstandard".split(" "))
            try (var writer = new DataFileWriter<>(new GenericDatumWriter<>(schema))) {
                writer.setCodec(CodecFactory.fromString(codec)).create(schema, new File(args[0], "java-" + codec)).append(row);
            }
    }
}
