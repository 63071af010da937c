package example;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import dev.kanca.v1.Delivery;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ThreadLocalRandom;

/**
 * A Kanca consumer on the generated stubs alone. It reads KANCA_SERVER and KANCA_SUBSCRIPTION from
 * the environment, and KANCA_TOKEN and KANCA_CA (a PEM file, which turns TLS on) if they are set.
 */
public final class Consumer {
  /** Returning acks the delivery. Any exception but PermanentException retries it. */
  interface Handler {
    void handle(Delivery delivery) throws Exception;
  }

  /** Says that no retry can help: the event becomes a dead letter at once. */
  static final class PermanentException extends Exception {
    private static final long serialVersionUID = 1;

    PermanentException(String reason) {
      super(reason);
    }
  }

  /** Opening the stream again would fail the same way. */
  private static final Set<Status.Code> FINAL =
      EnumSet.of(
          Status.Code.FAILED_PRECONDITION,
          Status.Code.INVALID_ARGUMENT,
          Status.Code.NOT_FOUND,
          Status.Code.PERMISSION_DENIED,
          Status.Code.UNAUTHENTICATED,
          Status.Code.UNIMPLEMENTED);

  private Consumer() {}

  /** Prints each event until the process is told to stop. */
  public static void main(String[] args) throws IOException, InterruptedException {
    run(d -> System.out.println(d.getEvent().getType() + " " + d.getEvent().getResourceId()));
  }

  /** Consumes until SIGINT or SIGTERM, and then drains for up to 20 seconds. */
  static void run(Handler handler) throws IOException, InterruptedException {
    var channel = connect();
    var stop = new CompletableFuture<Void>();
    var stopped = new CountDownLatch(1);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stopAndWait(stop, stopped)));
    try {
      while (!stop.isDone()) {
        consume(new Session(channel, setting("KANCA_SUBSCRIPTION"), handler), stop);
        MILLISECONDS.sleep(stop.isDone() ? 0 : ThreadLocalRandom.current().nextInt(500, 1000));
        channel.resetConnectBackoff(); // gRPC's own wait would grow to two minutes.
      }
    } finally {
      channel.shutdownNow();
      stopped.countDown();
    }
  }

  private static void consume(Session session, CompletableFuture<Void> stop)
      throws InterruptedException {
    session.open();
    try {
      CompletableFuture.anyOf(session.ended, stop).get();
      session.drain();
      session.ended.get();
    } catch (ExecutionException e) {
      var status = Status.fromThrowable(e);
      if (FINAL.contains(status.getCode())) {
        throw status.asRuntimeException(Status.trailersFromThrowable(e));
      }
      System.err.println("no stream; connecting again: " + status.getDescription());
    } finally {
      session.awaitHandlers();
    }
  }

  private static void stopAndWait(CompletableFuture<Void> stop, CountDownLatch stopped) {
    stop.complete(null);
    try {
      if (!stopped.await(20, SECONDS)) {
        System.err.println("the drain was incomplete, so some events may come again");
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private static ManagedChannel connect() throws IOException {
    String ca = System.getenv().getOrDefault("KANCA_CA", "");
    ChannelCredentials credentials =
        ca.isEmpty()
            ? InsecureChannelCredentials.create()
            : TlsChannelCredentials.newBuilder().trustManager(new File(ca)).build();
    var headers = new Metadata();
    String token = System.getenv().getOrDefault("KANCA_TOKEN", "").strip();
    if (!token.isEmpty()) {
      var authorization = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(authorization, "Bearer " + token);
    }
    return Grpc.newChannelBuilder(setting("KANCA_SERVER"), credentials)
        .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
        // A live server speaks every 10 seconds, so only a dead connection is pinged.
        .keepAliveTime(15, SECONDS)
        .keepAliveTimeout(10, SECONDS)
        .build();
  }

  private static String setting(String name) {
    String value = System.getenv().getOrDefault(name, "");
    if (value.isEmpty()) {
      throw new IllegalArgumentException("set " + name + " in the environment");
    }
    return value;
  }
}
