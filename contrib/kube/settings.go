package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/podrig/podrig/eviction"
)

// DecodeEvictionSettings reads the eviction fields of a KubeletConfiguration file of
// kubelet.config.k8s.io/v1beta1, in any form that [DecodePod] takes. They mean what
// [eviction.KubeletConfig] says.
//
// Other fields are ignored, but for those whose names start like an eviction
// field's: a misspelled threshold is refused, not dropped. Amounts are strings, as
// for the kubelet, so a bare number needs quotes.
func DecodeEvictionSettings(data []byte) (eviction.Settings, error) {
	config, err := decodeKubeletConfig(data)
	var settings eviction.Settings
	if err == nil {
		settings, err = config.Settings()
	}
	if err != nil {
		return eviction.Settings{}, fmt.Errorf("kube: decode kubelet configuration: %w", err)
	}
	return settings, nil
}

func decodeKubeletConfig(data []byte) (config eviction.KubeletConfig, err error) {
	doc, err := toJSON(data)
	if err != nil {
		return config, err
	}
	if err := checkKind(doc, "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"); err != nil {
		return config, err
	}
	var fields map[string]json.RawMessage
	if err := unmarshalStrict(doc, &fields); err != nil {
		return config, err
	}
	maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool {
		name = strings.ToLower(name)
		return !strings.HasPrefix(name, "evict") && !strings.HasPrefix(name, "mergedefaultevict")
	})
	if doc, err = json.Marshal(fields); err != nil {
		return config, err
	}
	err = unmarshalStrict(doc, &config)
	return config, err
}
