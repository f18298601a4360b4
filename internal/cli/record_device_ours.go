package cli

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"

	"nativehook/configs"
	"nativehook/internal/live"
	"nativehook/internal/remote"
)

// recordWithOurs has nativehook itself record, with the options that were given here.
func (r *deviceRecording) recordWithOurs(job *remote.Job) error {
	recorder := remote.Command{StopSignal: "TERM", OnRefusal: func() { r.say("the recorder could not be stopped; Ctrl-C again drops the link") }}
	own := []string{"record", "--output=" + job.Trace(r.format.Extension())}
	var url string
	if address := r.options.listening.address; address != "" {
		port, err := freePort(address)
		if err != nil {
			return err
		}
		socket, err := job.Forward(r.stop, port)
		if err != nil {
			return err
		}
		own = append(own, "--listen="+socket)
		token := cmp.Or(os.Getenv(live.TokenVariable), rand.Text())
		recorder.Environment = map[string]string{live.TokenVariable: token}
		url = fmt.Sprintf("http://127.0.0.1:%d/", port)
		if os.Getenv(live.TokenVariable) == "" {
			url += "?token=" + token
		}
	}
	if r.options.configPath != "" {
		config, err := r.sendConfig(job)
		if err != nil {
			return err
		}
		own = append(own, "--config="+config)
	}
	binary, err := r.install(job, r.remark)
	if err != nil {
		return err
	}
	recorder.Arguments = append(append([]string{binary}, own...), r.forwarded("output", "listen", "config")...)
	recorder.OnLine = func(line string) { r.relay(line, job, url) }

	r.remark(fmt.Sprintf("recording on %s; Ctrl-C stops", r.device.Key))
	status, results, err := r.run(job, recorder, "the recorder stops by itself, and unhooks the app")
	if err == nil {
		err = r.keep(job, results)
	}
	if err == nil && status != 0 {
		return exitStatus(status) // it has said why
	}
	return err
}

// sendConfig sends the settings, and not their file, which may have been a pipe or a preset.
func (r *deviceRecording) sendConfig(job *remote.Job) (string, error) {
	for _, note := range r.config.Notes {
		r.remark(note)
	}
	config := r.config.Clone()
	config.Output = ""
	text, err := config.Marshal(string(configs.Textproto))
	if err != nil {
		return "", err
	}
	return job.Put(r.stop, "config.textproto", text)
}

// relay passes on a line from the device. The recorder's messages name places there, and we know them here.
func (r *deviceRecording) relay(line string, job *remote.Job, url string) {
	message, isOurs := strings.CutPrefix(line, messagePrefix)
	switch {
	case !isOurs && len(r.program) > 0:
		r.status.clear()
		fmt.Println(line)
	case strings.HasPrefix(message, liveAt):
		r.say(liveAt + url)
	case strings.HasPrefix(message, nextReport), strings.HasPrefix(message, wrote+job.Dir):
	default:
		r.say(strings.ReplaceAll(message, job.Dir+"/.config.textproto", r.options.configPath))
	}
}

// freePort returns the port of a --listen address, once it has been seen to be free. hdc binds it itself.
func freePort(address string) (int, error) {
	host, port, _ := net.SplitHostPort(address)
	if !strings.Contains(address, ":") {
		port = address
	}
	if port == "" || host != "" && host != "127.0.0.1" && host != "localhost" {
		return 0, usagef("--listen %s: hdc forwards only a port of this machine's loopback; give :PORT, or :0 for any", address)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return 0, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
