//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/podrig/podrig/contrib/kube"
)

// logServer answers the API server's requests for logs.
type logServer struct {
	pods    listers.PodLister
	runtime kube.Runtime
}

// serve signs its own certificate, as a kubelet does by default.
func (s logServer) serve(ctx context.Context, address, clientCA string) error {
	clients, err := cert.NewPool(clientCA)
	if err != nil {
		return err
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey("virtualkubelet", nil, nil)
	if err != nil {
		return err
	}
	own, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.writeLog)
	server := &http.Server{
		Addr:              address,
		Handler:           routes,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{own}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert},
		ReadHeaderTimeout: time.Minute,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServeTLS("", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s logServer) writeLog(w http.ResponseWriter, r *http.Request) {
	pod, err := s.pods.Pods(r.PathValue("namespace")).Get(r.PathValue("pod"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	out := &flusher{w: w}
	options, err := logOptions(r.PathValue("container"), r.URL.Query())
	if err == nil {
		err = s.runtime.Logs(r.Context(), kube.PodID(pod), options, out)
	}
	switch {
	case err != nil && out.began:
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func logOptions(container string, query url.Values) (v1.PodLogOptions, error) {
	var errs []error
	number := func(key string) *int64 {
		if !query.Has(key) {
			return nil
		}
		n, err := strconv.ParseInt(query.Get(key), 10, 64)
		errs = append(errs, err)
		return &n
	}
	options := v1.PodLogOptions{
		Container: container,
		Follow:    query.Get("follow") == "true", Previous: query.Get("previous") == "true", Timestamps: query.Get("timestamps") == "true",
		TailLines: number("tailLines"), LimitBytes: number("limitBytes"), SinceSeconds: number("sinceSeconds"),
	}
	if query.Has("sinceTime") {
		options.SinceTime = new(metav1.Time)
		errs = append(errs, options.SinceTime.UnmarshalQueryParameter(query.Get("sinceTime")))
	}
	return options, errors.Join(errs...)
}

// flusher sends each write at once, for a client that follows a log.
type flusher struct {
	w     http.ResponseWriter
	began bool
}

func (f *flusher) Write(text []byte) (int, error) {
	f.began = true
	n, err := f.w.Write(text)
	return n, errors.Join(err, http.NewResponseController(f.w).Flush())
}
