import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import java.util.zip.Deflater;

/** Compiled code, native buffers, and the faults by which a JVM finds null pointers and the end of a stack. */
public class Load {
    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    static long work(int seed) {
        long sum = 0;
        for (int i = 0; i < 20000; i++) {
            Deflater deflater = new Deflater();
            deflater.setInput(ByteBuffer.allocateDirect(100 + (seed + i) % 900));
            deflater.finish();
            sum += deflater.deflate(new byte[200]);
            deflater.end();
            String text = i % 1000 == 999 ? null : "text";
            try {
                sum += i % 5000 == 0 ? recurse(0) : text.length();
            } catch (NullPointerException | StackOverflowError expected) {
                sum += 7;
            }
        }
        return sum;
    }

    public static void main(String[] args) {
        System.out.println(IntStream.range(0, 6).parallel().mapToLong(Load::work).sum());
    }
}
