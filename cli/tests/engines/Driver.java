import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;

/** A Spark driver that lives for the seconds in its first argument, and exits with its second. */
public class Driver {
    public static void main(String[] arguments) throws Exception {
        var spark = new SparkContext(new SparkConf());
        Thread.sleep(1000 * Long.parseLong(arguments[0]));
        spark.stop();
        System.exit(Integer.parseInt(arguments[1]));
    }
}
