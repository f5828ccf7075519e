package admission

// Records counts what is held for each pod, beside lifecycle's and the Ledger's own.
func (w *Workers[K, V]) Records() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	return len(w.records) + len(w.parked) + w.queue.order.Len()
}
