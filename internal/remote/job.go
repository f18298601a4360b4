package remote

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"strings"
	"time"
)

// A Job is one command on a device, and its folder there. What we put into the folder is
// hidden, so every other file is a result.
type Job struct {
	Dir string

	device        *Device
	holdsResults  bool // the command has been started, and its files have not been released
	removeForward func(context.Context)
}

// NewJob makes a job's folder. The caller ends the job with Close.
func (d *Device) NewJob(ctx context.Context) (*Job, error) {
	j := &Job{Dir: d.dir + "/nativehook-" + strings.ToLower(rand.Text()[:8]), device: d}
	command := "mkdir -m 700 " + j.Dir
	if d.WhyStockOnly() != "" { // hiprofilerd writes the trace, as another user of the shell's group
		command = "mkdir -m 770 " + j.Dir
	}
	_, err := d.link.Run(ctx, command)
	return j, err
}

// Put sends a file for the command to read, and returns its path.
func (j *Job) Put(ctx context.Context, name string, contents []byte) (string, error) {
	path := j.Dir + "/." + name
	return path, j.device.link.Send(ctx, path, contents)
}

// Forward leads a local port to the device, and returns the address that the command should listen on.
func (j *Job) Forward(ctx context.Context, port int) (string, error) {
	socket := path.Base(j.Dir) // an abstract one, since hdc looks for any other kind under /tmp
	remove, err := j.device.link.Forward(ctx, port, socket)
	if err == nil {
		j.removeForward = remove
	}
	return "unix:@" + socket, err
}

// A Result is a file that the command wrote.
type Result struct {
	Name string // on the device
	Copy string // a local path, until the Device is closed
}

// Fetch copies the results to this machine. They also stay on the device, until Release.
func (j *Job) Fetch(ctx context.Context, onFile func(name string, bytes int64)) ([]Result, error) {
	files, err := j.device.link.List(ctx, j.Dir)
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, file := range files {
		name := path.Base(file.Path)
		onFile(name, file.Size)
		local, err := j.device.link.Receive(ctx, file)
		if err != nil {
			return nil, err
		}
		results = append(results, Result{name, local})
	}
	return results, nil
}

// Release lets Close remove the results from the device.
func (j *Job) Release() { j.holdsResults = false }

// Close tidies up. If the folder has to stay, it returns what to tell the user.
func (j *Job) Close() (advice []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if j.removeForward != nil {
		j.removeForward(ctx)
	}
	command := "hdc -t " + j.device.Key
	howToRemove := fmt.Sprintf("  %s shell rm -r %s", command, j.Dir)
	if j.holdsResults {
		return []string{
			"what was recorded stays on the device; to fetch its folder, and then remove it there:",
			fmt.Sprintf("  %s file recv %s .", command, j.Dir), howToRemove,
		}
	}
	if _, err := j.device.link.Run(ctx, "rm -rf "+j.Dir); err != nil {
		return []string{"a folder of ours is left on the device; to remove it:", howToRemove}
	}
	return nil
}
