// Enters the SELinux domain in $DOMAIN, if that is set, as a process does that appspawn has forked.
// It may then no longer use the test's pipes, so it talks through the socket in $CONSOLE, if that is set.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void enter_domain(void) {
  const char *domain = getenv("DOMAIN"), *console = getenv("CONSOLE");
  if (!domain) return;
  int current = open("/proc/self/attr/current", O_WRONLY);
  if (write(current, domain, strlen(domain)) < 0) perror(domain), exit(3);
  close(current);
  if (!console) return;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, console, sizeof address.sun_path - 1);
  int talk = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(talk, (struct sockaddr *)&address, sizeof address) != 0) exit(3);
  for (int fd = 0; fd < 3; fd++) dup2(talk, fd);
  close(talk);
}
