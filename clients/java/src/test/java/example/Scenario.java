package example;

import com.google.rpc.ErrorInfo;
import dev.kanca.v1.Delivery;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import java.io.File;
import java.security.MessageDigest;
import java.util.HexFormat;

/** The consumer that clients/scenarios drives. Its README says what it must do. */
final class Scenario {
  private Scenario() {}

  public static void main(String[] args) throws Exception {
    try {
      Consumer.run(Scenario::handle);
    } catch (StatusRuntimeException e) {
      var info = StatusProto.fromThrowable(e).getDetails(0).unpack(ErrorInfo.class);
      System.out.println("failed " + info.getReason());
      System.exit(1);
    }
  }

  private static void handle(Delivery delivery) throws Exception {
    var event = delivery.getEvent();
    var sum = MessageDigest.getInstance("SHA-256").digest(event.getPayload().toByteArray());
    var name = event.getProviderEventId();
    var digest = HexFormat.of().formatHex(sum);
    System.out.println("start " + name + " " + delivery.getAttempt() + " " + digest);
    try {
      act(event.getType(), delivery.getAttempt() == 1);
    } finally {
      System.out.println("end " + name);
    }
  }

  private static void act(String type, boolean first) throws Exception {
    if (type.equals("reject")) {
      throw new Consumer.PermanentException("never");
    } else if (type.equals("slow")) {
      while (!new File("gate").exists()) {
        Thread.sleep(50);
      }
    } else if (type.equals("retry") && first) {
      throw new IllegalStateException("not yet");
    } else if (type.equals("panic") && first) {
      throw new AssertionError("\ud800é".repeat(3_000_000));
    }
  }
}
