import com.yahoo.labs.samoa.instances.*;
import java.io.*;
import java.util.*;
import moa.cluster.*;
import moa.clusterers.*;
import moa.options.ClassOption;

/**
 * Runs one MOA clusterer inside the JVM, so that no call from Python is timed.
 * Arguments: a file of big-endian doubles, rows, columns, checkpoints, rows to label at each, MOA's options.
 * Prints the labels or the micro-clusters at each checkpoint, then the seconds spent learning.
 */
public class Moa {
    public static void main(String[] arguments) throws Exception {
        int rows = Integer.parseInt(arguments[1]), columns = Integer.parseInt(arguments[2]);
        List<Attribute> attributes = new ArrayList<>();
        for (int column = 0; column < columns; column++) attributes.add(new Attribute("x" + column));
        Instances header = new Instances("stream", attributes, 0);
        Instance[] stream = new Instance[rows];
        try (DataInputStream input = new DataInputStream(new BufferedInputStream(new FileInputStream(arguments[0])))) {
            for (int row = 0; row < rows; row++) {
                double[] values = new double[columns];
                for (int column = 0; column < columns; column++) values[column] = input.readDouble();
                stream[row] = new DenseInstance(1, values);
                stream[row].setDataset(header);
            }
        }
        Clusterer model = (Clusterer) ClassOption.cliStringToObject(arguments[5], Clusterer.class, null);
        model.prepareForUse();
        long spent = 0, timedRows = 0;
        int row = 0, recent = Integer.parseInt(arguments[4]);
        for (String checkpoint : arguments[3].split(",")) {
            int start = row, stop = Integer.parseInt(checkpoint);
            long began = System.nanoTime();
            for (; row < stop; row++) model.trainOnInstance(stream[row]);
            if (2 * stop > rows) { // the first half warms up the JVM
                spent += System.nanoTime() - began;
                timedRows += stop - start;
            }
            Clustering found = model.getClusteringResult();
            System.out.println(found == null ? microClusters(model) : labels(found, stream, stop - recent, stop));
        }
        System.out.println("@" + spent / 1e9 * rows / timedRows);
    }

    static String microClusters(Clusterer model) {
        List<String> centres = new ArrayList<>();
        for (Cluster each : model.getMicroClusteringResult().getClustering()) centres.add(Arrays.toString(each.getCenter()));
        return "@" + centres;
    }

    /** The cluster that includes a row, or else the one with the nearest centre or micro-cluster. */
    static String labels(Clustering found, Instance[] stream, int start, int stop) {
        int[] labels = new int[stop - start];
        for (int row = start; row < stop; row++) {
            double best = Double.MAX_VALUE;
            labels[row - start] = -1;
            for (int label = 0; label < found.size(); label++) {
                Cluster cluster = found.get(label);
                boolean isGrid = cluster instanceof moa.clusterers.dstream.GridCluster;
                List<? extends Cluster> parts = !isGrid && cluster instanceof moa.clusterers.macro.NonConvexCluster shaped
                    ? shaped.getMicroClusters()
                    : List.of(cluster);
                for (Cluster part : parts) {
                    double length = isGrid
                        ? (part.getInclusionProbability(stream[row]) > 0 ? 0 : Double.MAX_VALUE)
                        : squares(part.getCenter(), stream[row]);
                    if (length < best) {
                        best = length;
                        labels[row - start] = label;
                    }
                }
            }
        }
        return "@" + Arrays.toString(labels);
    }

    static double squares(double[] centre, Instance row) {
        double total = 0;
        for (int column = 0; column < centre.length; column++) total += Math.pow(centre[column] - row.value(column), 2);
        return total;
    }
}
