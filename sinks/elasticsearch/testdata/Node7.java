import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.elasticsearch.action.admin.indices.refresh.RefreshResponse;
import org.elasticsearch.action.search.SearchResponse;
import org.elasticsearch.client.Client;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.env.Environment;
import org.elasticsearch.index.IndexNotFoundException;
import org.elasticsearch.node.Node;
import org.elasticsearch.node.NodeValidationException;
import org.elasticsearch.search.SearchHit;
import org.elasticsearch.transport.Netty4Plugin;

/**
 * A node of Elasticsearch 7, put together from its jars, whose own client reads indexes. Its arguments are the ports
 * for HTTP, for other nodes, and for that reader.
 */
public final class Node7 extends Node {
    private Node7(Settings settings) {
        super(new Environment(settings, null), Collections.singleton(Netty4Plugin.class), true);
    }

    public static void main(String[] args) throws IOException, NodeValidationException {
        Settings settings = Settings.builder()
                .put("path.home", System.getProperty("user.dir"))
                .put("node.name", "weir")
                .put("discovery.type", "single-node")
                .put("network.host", "127.0.0.1")
                .put("http.port", args[0])
                .put("transport.port", args[1])
                .put("cluster.routing.allocation.disk.threshold_enabled", false)
                // With so small a heap, garbage alone would trip the breaker.
                .put("indices.breaker.total.use_real_memory", false)
                .build();
        Client client = new Node7(settings).start().client();
        IndexServer.serve(Integer.parseInt(args[2]), index -> sourcesIn(client, index));
    }

    private static List<String> sourcesIn(Client client, String index) {
        List<String> sources = new ArrayList<>();
        RefreshResponse refreshed;
        try {
            refreshed = client.admin().indices().prepareRefresh(index).get();
        } catch (IndexNotFoundException e) {
            return sources;
        }
        SearchResponse found = client.prepareSearch(index).setSize(10_000).setTrackTotalHits(true).get();
        for (SearchHit hit : found.getHits()) {
            sources.add(hit.getSourceAsString());
        }
        if (refreshed.getFailedShards() + found.getFailedShards() > 0
                || sources.size() < found.getHits().getTotalHits().value) {
            throw new IllegalStateException("only a part of " + index + " was read");
        }
        return sources;
    }
}
