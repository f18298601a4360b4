package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"nativehook/internal/report"
)

// A Client asks a Server.
type Client struct {
	http       *http.Client
	base       url.URL
	parameters url.Values // of the URL, such as pid
	token      string
}

// NewClient takes the URL that a server has printed, or the address that it was given.
func NewClient(address string) (*Client, error) {
	transport := &http.Transport{}
	address, query, _ := strings.Cut(address, "?")
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}
		address = "http://localhost"
	} else if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	query, _, _ = strings.Cut(query, "#") // a browser's URL also holds the view
	base, addressErr := url.Parse(address)
	parameters, queryErr := url.ParseQuery(query)
	if addressErr != nil || queryErr != nil || base.Host == "" {
		return nil, errors.New("give the URL that --listen printed")
	}
	token := cmp.Or(parameters.Get("token"), os.Getenv(TokenVariable))
	parameters.Del("token")
	return &Client{&http.Client{Transport: transport, Timeout: 2 * Patience}, *base, parameters, token}, nil
}

// Mark sets a mark, and returns the name that it was given.
func (c *Client) Mark(name string) (string, error) {
	answer, err := c.ask(http.MethodPost, "mark", url.Values{"name": {name}})
	return strings.Join(strings.Split(strings.TrimSpace(string(answer)), "\n"), ", "), err
}

// Overview returns the present state.
func (c *Client) Overview() (*report.Overview, error) {
	answer, err := c.ask(http.MethodGet, "top.json", url.Values{})
	if err != nil {
		return nil, err
	}
	overview := new(report.Overview)
	return overview, json.Unmarshal(answer, overview)
}

func (c *Client) ask(method, route string, parameters url.Values) ([]byte, error) {
	maps.Copy(parameters, c.parameters)
	target := c.base.JoinPath(route)
	target.RawQuery = parameters.Encode()
	request, err := http.NewRequest(method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no recording answers: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %.300s", response.Status, strings.TrimSpace(string(answer)))
	}
	return answer, err
}
