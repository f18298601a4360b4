package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/testing/testkit"
)

// stockConfig has the two services that a device has for native_daemon, and the parameters that start and stop them.
const stockConfig = `{
	"services": [
		{"name": "plugin", "path": ["/system/bin/native_daemon"], "socket": [{"name": "hook_unix_socket", "permissions": "0666"}]},
		{"name": "sa", "path": ["/system/bin/native_daemon", "sa"], "socket": [{"name": "hook_unix_socket", "permissions": "0666"}]}
	],
	"jobs": [
		{"condition": "hiviewdfx.hiprofiler.native_memoryd.start=1", "cmds": ["start plugin"]},
		{"condition": "hiviewdfx.hiprofiler.native_memoryd.start=2", "cmds": ["start sa"]},
		{"condition": "hiviewdfx.hiprofiler.native_memoryd.start=0", "cmds": ["stop plugin", "stop sa"]},
		{"condition": "hiviewdfx.hiprofiler.memprofiler.start=1", "cmds": ["start sa"]},
		{"condition": "hiviewdfx.hiprofiler.memprofiler.start=0", "cmds": ["stop sa"]}
	]
}`

type initConfig struct {
	Services []initService
	Jobs     []struct {
		Condition string
		Cmds      []string
	}
}

type initService struct {
	Name   string
	Path   []string
	Socket []struct{ Name, Permissions string }
}

// An initStandIn starts and stops services as OpenHarmony's init does, by the stock .cfg and by ours.
type initStandIn struct {
	config  initConfig
	mutex   sync.Mutex
	running map[string]*exec.Cmd
}

func (i *initStandIn) load(t *testing.T) {
	for _, text := range []string{stockConfig, contentsOf(t, testkit.Root(), "configs", "nativehook.cfg")} {
		var config initConfig
		mustSucceed(t, json.Unmarshal([]byte(text), &config))
		i.config.Services = append(i.config.Services, config.Services...)
		i.config.Jobs = append(i.config.Jobs, config.Jobs...)
	}
	i.running = map[string]*exec.Cmd{}
	t.Cleanup(func() {
		for _, service := range i.config.Services {
			i.stop(service)
		}
	})
}

func (i *initStandIn) process(name string) *exec.Cmd {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	return i.running[name]
}

// runJobs follows the setting of a parameter.
func (i *initStandIn) runJobs(condition string) (err error) {
	for _, job := range i.config.Jobs {
		if job.Condition == condition {
			for _, command := range job.Cmds {
				err = errors.Join(err, i.run(command))
			}
		}
	}
	return err
}

func (i *initStandIn) run(command string) error {
	verb, name, _ := strings.Cut(command, " ")
	for _, service := range i.config.Services {
		if service.Name == name && verb == "start" && i.process(name) == nil {
			return i.start(service)
		}
		if service.Name == name && verb == "stop" {
			i.stop(service)
		}
	}
	return nil
}

// start gives the service no environment but its sockets, which are bound and not listening, and /dev/null for its output.
func (i *initStandIn) start(service initService) error {
	const readproc, system = 3009, 1000
	cmd := exec.Command(service.Path[0], service.Path[1:]...)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:  &syscall.Credential{Uid: hiprofilerUID, Gid: shellGID, Groups: []uint32{readproc, system}},
		AmbientCaps: []uintptr{unix.CAP_KILL, unix.CAP_SYS_PTRACE},
	}
	for _, socket := range service.Socket {
		file, err := bindForService(socket.Name, socket.Permissions)
		if err != nil {
			return err
		}
		defer file.Close()
		cmd.Env = append(cmd.Env, "OHOS_SOCKET_"+socket.Name+"="+strconv.Itoa(3+len(cmd.ExtraFiles)))
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	i.mutex.Lock()
	defer i.mutex.Unlock()
	i.running[service.Name] = cmd
	return nil
}

func bindForService(name, permissions string) (*os.File, error) {
	var fd int
	err := inDomain("native_daemon", func() (err error) {
		fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	label := "dev_unix_file"
	if name == "hook_unix_socket" {
		label = "hiprofiler_socket"
	}
	path := socketPath(name)
	mode, _ := strconv.ParseUint(permissions, 8, 32)
	_ = os.Remove(path)
	return os.NewFile(uintptr(fd), name), errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: path}),
		os.Chmod(path, os.FileMode(mode)), os.Chown(path, hiprofilerUID, shellGID), relabel(path, label))
}

// stop sends SIGKILL, with no SIGTERM first.
func (i *initStandIn) stop(service initService) {
	i.mutex.Lock()
	defer i.mutex.Unlock()
	cmd := i.running[service.Name]
	if cmd == nil {
		return
	}
	for _, socket := range service.Socket {
		_ = os.Remove(socketPath(socket.Name))
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	delete(i.running, service.Name)
}
