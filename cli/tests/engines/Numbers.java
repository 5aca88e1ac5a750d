import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** A Flink job that passes on as many numbers as its argument says, ten a second, and fails at a negative one. */
public class Numbers {
    public static void main(String[] arguments) throws Exception {
        long count = Long.parseLong(arguments[0]);
        var flink = StreamExecutionEnvironment.getExecutionEnvironment();
        flink.fromSequence(1, Math.abs(count)).map(number -> {
            if (count < 0) {
                throw new IllegalStateException("failing on purpose");
            }
            Thread.sleep(100);
            return number;
        }).sinkTo(new DiscardingSink<>());
        flink.execute();
    }
}
