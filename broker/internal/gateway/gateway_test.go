package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/api"
)

func TestBodiesAsPeopleWriteThem(t *testing.T) {
	var topic api.NewTopic
	read := func(body string) error {
		return readBody(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), &topic)
	}
	require.NoError(t, read("\uFEFF{\"name\": \"t\"}\r\n"))
	require.Equal(t, "t", topic.Name)
	require.ErrorContains(t, read(`{"settings": {"retention.ms": 1000}}`), "an object of strings")
	require.EqualError(t, read(`{"partitions": "3"}`), "partitions cannot be a JSON string")
	require.ErrorContains(t, read(""), "no body")
}
