package dev.kanca.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * ConsumerService hands events to internal services.
 * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class ConsumerServiceGrpc {

  private ConsumerServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "kanca.v1.ConsumerService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<dev.kanca.v1.SubscribeRequest,
      dev.kanca.v1.SubscribeResponse> getSubscribeMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Subscribe",
      requestType = dev.kanca.v1.SubscribeRequest.class,
      responseType = dev.kanca.v1.SubscribeResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
  public static io.grpc.MethodDescriptor<dev.kanca.v1.SubscribeRequest,
      dev.kanca.v1.SubscribeResponse> getSubscribeMethod() {
    io.grpc.MethodDescriptor<dev.kanca.v1.SubscribeRequest, dev.kanca.v1.SubscribeResponse> getSubscribeMethod;
    if ((getSubscribeMethod = ConsumerServiceGrpc.getSubscribeMethod) == null) {
      synchronized (ConsumerServiceGrpc.class) {
        if ((getSubscribeMethod = ConsumerServiceGrpc.getSubscribeMethod) == null) {
          ConsumerServiceGrpc.getSubscribeMethod = getSubscribeMethod =
              io.grpc.MethodDescriptor.<dev.kanca.v1.SubscribeRequest, dev.kanca.v1.SubscribeResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.BIDI_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Subscribe"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.SubscribeRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.SubscribeResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ConsumerServiceMethodDescriptorSupplier("Subscribe"))
              .build();
        }
      }
    }
    return getSubscribeMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.kanca.v1.ReadPayloadRequest,
      dev.kanca.v1.ReadPayloadResponse> getReadPayloadMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ReadPayload",
      requestType = dev.kanca.v1.ReadPayloadRequest.class,
      responseType = dev.kanca.v1.ReadPayloadResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<dev.kanca.v1.ReadPayloadRequest,
      dev.kanca.v1.ReadPayloadResponse> getReadPayloadMethod() {
    io.grpc.MethodDescriptor<dev.kanca.v1.ReadPayloadRequest, dev.kanca.v1.ReadPayloadResponse> getReadPayloadMethod;
    if ((getReadPayloadMethod = ConsumerServiceGrpc.getReadPayloadMethod) == null) {
      synchronized (ConsumerServiceGrpc.class) {
        if ((getReadPayloadMethod = ConsumerServiceGrpc.getReadPayloadMethod) == null) {
          ConsumerServiceGrpc.getReadPayloadMethod = getReadPayloadMethod =
              io.grpc.MethodDescriptor.<dev.kanca.v1.ReadPayloadRequest, dev.kanca.v1.ReadPayloadResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ReadPayload"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.ReadPayloadRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.ReadPayloadResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ConsumerServiceMethodDescriptorSupplier("ReadPayload"))
              .build();
        }
      }
    }
    return getReadPayloadMethod;
  }

  private static volatile io.grpc.MethodDescriptor<dev.kanca.v1.FetchResourceRequest,
      dev.kanca.v1.FetchResourceResponse> getFetchResourceMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "FetchResource",
      requestType = dev.kanca.v1.FetchResourceRequest.class,
      responseType = dev.kanca.v1.FetchResourceResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<dev.kanca.v1.FetchResourceRequest,
      dev.kanca.v1.FetchResourceResponse> getFetchResourceMethod() {
    io.grpc.MethodDescriptor<dev.kanca.v1.FetchResourceRequest, dev.kanca.v1.FetchResourceResponse> getFetchResourceMethod;
    if ((getFetchResourceMethod = ConsumerServiceGrpc.getFetchResourceMethod) == null) {
      synchronized (ConsumerServiceGrpc.class) {
        if ((getFetchResourceMethod = ConsumerServiceGrpc.getFetchResourceMethod) == null) {
          ConsumerServiceGrpc.getFetchResourceMethod = getFetchResourceMethod =
              io.grpc.MethodDescriptor.<dev.kanca.v1.FetchResourceRequest, dev.kanca.v1.FetchResourceResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "FetchResource"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.FetchResourceRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  dev.kanca.v1.FetchResourceResponse.getDefaultInstance()))
              .setSchemaDescriptor(new ConsumerServiceMethodDescriptorSupplier("FetchResource"))
              .build();
        }
      }
    }
    return getFetchResourceMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static ConsumerServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceStub>() {
        @java.lang.Override
        public ConsumerServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ConsumerServiceStub(channel, callOptions);
        }
      };
    return ConsumerServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static ConsumerServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceBlockingV2Stub>() {
        @java.lang.Override
        public ConsumerServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ConsumerServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return ConsumerServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static ConsumerServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceBlockingStub>() {
        @java.lang.Override
        public ConsumerServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ConsumerServiceBlockingStub(channel, callOptions);
        }
      };
    return ConsumerServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static ConsumerServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<ConsumerServiceFutureStub>() {
        @java.lang.Override
        public ConsumerServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new ConsumerServiceFutureStub(channel, callOptions);
        }
      };
    return ConsumerServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Subscribe delivers a subscription's events: at least once, and one at a time per resource.
     * Send Open first, then settle each delivery. Streams on one subscription share its events.
     * To stop cleanly, send Drain, settle what is in hand, close the sending side and read to the
     * end: the server confirms every settlement, takes back the rest at no cost in attempts, and
     * ends with OK. A stream that ends any other way is broken, and its leases end with it.
     * </pre>
     */
    default io.grpc.stub.StreamObserver<dev.kanca.v1.SubscribeRequest> subscribe(
        io.grpc.stub.StreamObserver<dev.kanca.v1.SubscribeResponse> responseObserver) {
      return io.grpc.stub.ServerCalls.asyncUnimplementedStreamingCall(getSubscribeMethod(), responseObserver);
    }

    /**
     * <pre>
     * ReadPayload streams an event's payload in chunks of at most 1 MiB.
     * </pre>
     */
    default void readPayload(dev.kanca.v1.ReadPayloadRequest request,
        io.grpc.stub.StreamObserver<dev.kanca.v1.ReadPayloadResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getReadPayloadMethod(), responseObserver);
    }

    /**
     * <pre>
     * FetchResource reads the current state of an event's object from the provider's own API.
     * </pre>
     */
    default void fetchResource(dev.kanca.v1.FetchResourceRequest request,
        io.grpc.stub.StreamObserver<dev.kanca.v1.FetchResourceResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getFetchResourceMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service ConsumerService.
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public static abstract class ConsumerServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return ConsumerServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service ConsumerService.
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public static final class ConsumerServiceStub
      extends io.grpc.stub.AbstractAsyncStub<ConsumerServiceStub> {
    private ConsumerServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ConsumerServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ConsumerServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Subscribe delivers a subscription's events: at least once, and one at a time per resource.
     * Send Open first, then settle each delivery. Streams on one subscription share its events.
     * To stop cleanly, send Drain, settle what is in hand, close the sending side and read to the
     * end: the server confirms every settlement, takes back the rest at no cost in attempts, and
     * ends with OK. A stream that ends any other way is broken, and its leases end with it.
     * </pre>
     */
    public io.grpc.stub.StreamObserver<dev.kanca.v1.SubscribeRequest> subscribe(
        io.grpc.stub.StreamObserver<dev.kanca.v1.SubscribeResponse> responseObserver) {
      return io.grpc.stub.ClientCalls.asyncBidiStreamingCall(
          getChannel().newCall(getSubscribeMethod(), getCallOptions()), responseObserver);
    }

    /**
     * <pre>
     * ReadPayload streams an event's payload in chunks of at most 1 MiB.
     * </pre>
     */
    public void readPayload(dev.kanca.v1.ReadPayloadRequest request,
        io.grpc.stub.StreamObserver<dev.kanca.v1.ReadPayloadResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getReadPayloadMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * FetchResource reads the current state of an event's object from the provider's own API.
     * </pre>
     */
    public void fetchResource(dev.kanca.v1.FetchResourceRequest request,
        io.grpc.stub.StreamObserver<dev.kanca.v1.FetchResourceResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getFetchResourceMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service ConsumerService.
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public static final class ConsumerServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<ConsumerServiceBlockingV2Stub> {
    private ConsumerServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ConsumerServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ConsumerServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Subscribe delivers a subscription's events: at least once, and one at a time per resource.
     * Send Open first, then settle each delivery. Streams on one subscription share its events.
     * To stop cleanly, send Drain, settle what is in hand, close the sending side and read to the
     * end: the server confirms every settlement, takes back the rest at no cost in attempts, and
     * ends with OK. A stream that ends any other way is broken, and its leases end with it.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<dev.kanca.v1.SubscribeRequest, dev.kanca.v1.SubscribeResponse>
        subscribe() {
      return io.grpc.stub.ClientCalls.blockingBidiStreamingCall(
          getChannel(), getSubscribeMethod(), getCallOptions());
    }

    /**
     * <pre>
     * ReadPayload streams an event's payload in chunks of at most 1 MiB.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, dev.kanca.v1.ReadPayloadResponse>
        readPayload(dev.kanca.v1.ReadPayloadRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getReadPayloadMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * FetchResource reads the current state of an event's object from the provider's own API.
     * </pre>
     */
    public dev.kanca.v1.FetchResourceResponse fetchResource(dev.kanca.v1.FetchResourceRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getFetchResourceMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service ConsumerService.
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public static final class ConsumerServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<ConsumerServiceBlockingStub> {
    private ConsumerServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ConsumerServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ConsumerServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * ReadPayload streams an event's payload in chunks of at most 1 MiB.
     * </pre>
     */
    public java.util.Iterator<dev.kanca.v1.ReadPayloadResponse> readPayload(
        dev.kanca.v1.ReadPayloadRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getReadPayloadMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * FetchResource reads the current state of an event's object from the provider's own API.
     * </pre>
     */
    public dev.kanca.v1.FetchResourceResponse fetchResource(dev.kanca.v1.FetchResourceRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getFetchResourceMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service ConsumerService.
   * <pre>
   * ConsumerService hands events to internal services.
   * Where tokens are configured, send the metadata "authorization: Bearer TOKEN".
   * </pre>
   */
  public static final class ConsumerServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<ConsumerServiceFutureStub> {
    private ConsumerServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected ConsumerServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new ConsumerServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * FetchResource reads the current state of an event's object from the provider's own API.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<dev.kanca.v1.FetchResourceResponse> fetchResource(
        dev.kanca.v1.FetchResourceRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getFetchResourceMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_READ_PAYLOAD = 0;
  private static final int METHODID_FETCH_RESOURCE = 1;
  private static final int METHODID_SUBSCRIBE = 2;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_READ_PAYLOAD:
          serviceImpl.readPayload((dev.kanca.v1.ReadPayloadRequest) request,
              (io.grpc.stub.StreamObserver<dev.kanca.v1.ReadPayloadResponse>) responseObserver);
          break;
        case METHODID_FETCH_RESOURCE:
          serviceImpl.fetchResource((dev.kanca.v1.FetchResourceRequest) request,
              (io.grpc.stub.StreamObserver<dev.kanca.v1.FetchResourceResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_SUBSCRIBE:
          return (io.grpc.stub.StreamObserver<Req>) serviceImpl.subscribe(
              (io.grpc.stub.StreamObserver<dev.kanca.v1.SubscribeResponse>) responseObserver);
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getSubscribeMethod(),
          io.grpc.stub.ServerCalls.asyncBidiStreamingCall(
            new MethodHandlers<
              dev.kanca.v1.SubscribeRequest,
              dev.kanca.v1.SubscribeResponse>(
                service, METHODID_SUBSCRIBE)))
        .addMethod(
          getReadPayloadMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              dev.kanca.v1.ReadPayloadRequest,
              dev.kanca.v1.ReadPayloadResponse>(
                service, METHODID_READ_PAYLOAD)))
        .addMethod(
          getFetchResourceMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              dev.kanca.v1.FetchResourceRequest,
              dev.kanca.v1.FetchResourceResponse>(
                service, METHODID_FETCH_RESOURCE)))
        .build();
  }

  private static abstract class ConsumerServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    ConsumerServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return dev.kanca.v1.Consumer.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("ConsumerService");
    }
  }

  private static final class ConsumerServiceFileDescriptorSupplier
      extends ConsumerServiceBaseDescriptorSupplier {
    ConsumerServiceFileDescriptorSupplier() {}
  }

  private static final class ConsumerServiceMethodDescriptorSupplier
      extends ConsumerServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    ConsumerServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (ConsumerServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new ConsumerServiceFileDescriptorSupplier())
              .addMethod(getSubscribeMethod())
              .addMethod(getReadPayloadMethod())
              .addMethod(getFetchResourceMethod())
              .build();
        }
      }
    }
    return result;
  }
}
