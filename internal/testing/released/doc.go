// Package released holds every later release to what commit 4e6a15a gave its users. Its tests
// use each exported name of that commit, and read traces that it wrote.
package released
