package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.uber.org/zap"
)

// latencyBuckets are in seconds, as the SDK's timers are. OpenTelemetry's own are made for milliseconds.
var latencyBuckets = []float64{0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600}

// Endpoint serves a worker's /metrics, /healthz and /readyz.
type Endpoint struct {
	// Registerer labels every metric with the control namespace, which tells one installation from another.
	Registerer prometheus.Registerer
	// SDK is for the options of the worker's Temporal client.
	SDK client.MetricsHandler
	// Ready is what /readyz answers.
	Ready atomic.Bool

	server *http.Server
}

// Listen serves until Close.
func Listen(address, controlNamespace string, logger *zap.Logger) (*Endpoint, error) {
	registry := prometheus.NewRegistry()
	e := &Endpoint{Registerer: prometheus.WrapRegistererWith(prometheus.Labels{"control_namespace": controlNamespace}, registry)}
	e.Registerer.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(e.Registerer), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, fmt.Errorf("export the metrics of Temporal's SDK: %w", err)
	}
	meters := metric.NewMeterProvider(metric.WithReader(reader), metric.WithView(metric.NewView(
		metric.Instrument{Kind: metric.InstrumentKindHistogram}, metric.Stream{Aggregation: metric.AggregationExplicitBucketHistogram{Boundaries: latencyBuckets}})))
	e.SDK = opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter: meters.Meter("temporal-sdk-go"), UseMonotonicCounters: true,
		OnError: func(err error) { logger.Warn("A metric of Temporal's SDK is left out", zap.Error(err)) },
	})

	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: zap.NewStdLog(logger), MaxRequestsInFlight: 8,
	}))
	// A restart cures no fault of Temporal or the cluster, so health asks neither.
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !e.Ready.Load() {
			http.Error(w, "the worker is starting or stopping", http.StatusServiceUnavailable)
		}
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w. Give --listen a free address, as in 127.0.0.1:9090", err)
	}
	e.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() {
		if err := e.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("Metrics and probes are no longer served", zap.Error(err))
		}
	}()
	return e, nil
}

// Close stops serving.
func (e *Endpoint) Close() { _ = e.server.Close() }
