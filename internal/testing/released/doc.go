// Package released holds every later release to the traces that earlier ones wrote. Those in
// testdata/v1 are from commit 4e6a15a, and marked.htrace is from commit ba9c489.
package released
