// Package pb holds the generated code for the protobuf messages that nativehook
// shares with OpenHarmony's tools, and for its own extension of the trace.
//
// Run `go generate ./internal/formats/pb` after a change; it needs protoc.
package pb

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --go_out=. --go_opt=paths=source_relative *.proto"
//go:generate go run ./field/generate

// NativeClient is the Client of a Process that our own client recorded.
const NativeClient = "native"

// Inspected is the Attached of a Process that was looked at once, and never recorded.
const Inspected = "inspect"
