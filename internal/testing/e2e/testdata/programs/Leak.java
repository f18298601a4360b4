import java.lang.reflect.Field;
import sun.misc.Unsafe;

/** Loses 10 blocks of 77,776 bytes. */
public class Leak {
    static Unsafe unsafe;

    static void lose() {
        unsafe.allocateMemory(77776);
    }

    static void handleRequest() {
        lose();
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        for (int i = 0; i < 10; i++) handleRequest();
        Thread.sleep(200); // so that its frames are in the trace before the JVM names them
    }
}
