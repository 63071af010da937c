package example;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;

import com.google.protobuf.ByteString;
import dev.kanca.v1.ConsumerServiceGrpc;
import dev.kanca.v1.Delivery;
import dev.kanca.v1.PayloadLocation;
import dev.kanca.v1.ReadPayloadRequest;
import dev.kanca.v1.Settlement;
import dev.kanca.v1.StreamState;
import dev.kanca.v1.SubscribeRequest;
import dev.kanca.v1.SubscribeResponse;
import io.grpc.Channel;
import io.grpc.stub.StreamObserver;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;

/** One Subscribe stream. Each delivery gets a thread, so Open's max_events bounds them. */
final class Session implements StreamObserver<SubscribeResponse> {
  private static final int MAX_EVENTS = 16;
  private static final int MAX_REASON = 256;

  /** Completes when the stream ends; exceptionally, unless it ended with OK. */
  final CompletableFuture<Void> ended = new CompletableFuture<>();

  private final Channel channel;
  private final String subscription;
  private final Consumer.Handler handler;
  private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();

  // Guarded by this: a gRPC stream takes one writer at a time.
  private StreamObserver<SubscribeRequest> requests;
  private int running;
  private boolean draining;
  private boolean closed;

  Session(Channel channel, String subscription, Consumer.Handler handler) {
    this.channel = channel;
    this.subscription = subscription;
    this.handler = handler;
  }

  synchronized void open() {
    requests = ConsumerServiceGrpc.newStub(channel).subscribe(this);
    var open = SubscribeRequest.Open.newBuilder().setSubscription(subscription);
    send(SubscribeRequest.newBuilder().setOpen(open.setMaxEvents(MAX_EVENTS)));
  }

  /** Asks for no more deliveries, and closes the sending side once those in hand are settled. */
  synchronized void drain() {
    if (!draining) {
      draining = true;
      send(SubscribeRequest.newBuilder().setDrain(SubscribeRequest.Drain.getDefaultInstance()));
      closeIfDrained();
    }
  }

  /** Waits for handlers, so that the next stream's redeliveries cannot overlap them. */
  synchronized void awaitHandlers() throws InterruptedException {
    while (running > 0) {
      wait();
    }
    timer.shutdownNow();
  }

  @Override
  public synchronized void onNext(SubscribeResponse response) {
    if (response.getStatus().getState() == StreamState.STREAM_STATE_DRAINING) {
      drain();
    }
    if (draining) {
      return; // The server takes back what is never settled, at no cost in attempts.
    }
    for (Delivery delivery : response.getDeliveriesList()) {
      running++;
      new Thread(() -> work(delivery)).start();
    }
  }

  @Override
  public synchronized void onError(Throwable error) {
    closed = true;
    ended.completeExceptionally(error);
  }

  @Override
  public synchronized void onCompleted() {
    closed = true;
    ended.complete(null);
  }

  private void work(Delivery delivery) {
    var lease = delivery.getLease();
    long period = (lease.getSeconds() * 1000 + lease.getNanos() / 1_000_000) / 3;
    var extend = Settlement.newBuilder().setExtend(Settlement.Extend.getDefaultInstance());
    var extending =
        timer.scheduleAtFixedRate(() -> settle(delivery, extend), period, period, MILLISECONDS);
    var settlement = handle(delivery);
    extending.cancel(false);
    synchronized (this) {
      settle(delivery, settlement);
      running--;
      closeIfDrained();
      notifyAll();
    }
  }

  private Settlement.Builder handle(Delivery delivery) {
    var settlement = Settlement.newBuilder();
    try {
      handler.handle(withPayload(delivery));
      return settlement.setAck(Settlement.Ack.getDefaultInstance());
    } catch (Consumer.PermanentException e) {
      return settlement.setReject(Settlement.Reject.newBuilder().setReason(reason(e)));
    } catch (Exception | Error e) {
      return settlement.setRetry(Settlement.Retry.newBuilder().setReason(reason(e)));
    }
  }

  private static String reason(Throwable error) {
    String text = error.toString();
    return text.substring(0, Math.min(text.length(), MAX_REASON));
  }

  private Delivery withPayload(Delivery delivery) {
    if (delivery.getPayloadLocation() != PayloadLocation.PAYLOAD_LOCATION_EXTERNAL) {
      return delivery;
    }
    var request =
        ReadPayloadRequest.newBuilder()
            .setEventId(delivery.getEvent().getId())
            .setSubscription(subscription)
            .setOffset(delivery.getOffset());
    var stub = ConsumerServiceGrpc.newBlockingStub(channel).withDeadlineAfter(2, MINUTES);
    var payload = ByteString.EMPTY;
    for (var chunks = stub.readPayload(request.build()); chunks.hasNext(); ) {
      payload = payload.concat(chunks.next().getChunk());
    }
    var event = delivery.getEvent().toBuilder().setPayload(payload);
    return delivery.toBuilder().setEvent(event).build();
  }

  private void settle(Delivery delivery, Settlement.Builder settlement) {
    var settle = SubscribeRequest.Settle.newBuilder();
    settle.addSettlements(settlement.setAckToken(delivery.getAckToken()));
    send(SubscribeRequest.newBuilder().setSettle(settle));
  }

  private synchronized void send(SubscribeRequest.Builder request) {
    if (!closed) {
      requests.onNext(request.build());
    }
  }

  private void closeIfDrained() {
    if (draining && running == 0 && !closed) {
      closed = true;
      requests.onCompleted();
    }
  }
}
