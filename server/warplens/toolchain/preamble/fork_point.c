/* Built as one text with shim.c. When a program is about to open the file named by WARPLENS_FORK_AT, it becomes a server instead,
 * and sends its process id on the socket WARPLENS_FORK_LINE.
 *
 * A request there brings two descriptors, a folder and a socket, and a copy of the program goes on from that point.
 * The folder takes the number WARPLENS_FORK_FOLDER, through which the program knows all its scratch files. On the
 * socket the copy sends its process id, and later its exit status. Closing that socket kills the copy. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <linux/fcntl.h>

void warplens_start(void);

static int reply;

static void say(int line, int number) {
    if (write(line, &number, sizeof number) != sizeof number) _exit(1);
}

/* The first of the exit handlers, and so the last: nobody should wait while gigabytes are freed. */
static void finish(int status, void *unused) {
    say(reply, fflush(NULL) ? 1 : status);
    _exit(status);
}

static void enter(int folder) {
    if (dup2(folder, atoi(getenv("WARPLENS_FORK_FOLDER"))) < 0) _exit(1);
    for (int stream = 1; stream <= 2; ++stream) {
        const char *name = stream == 1 ? "stdout" : "stderr";
        if (dup2(syscall(SYS_openat, folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0600), stream) < 0) _exit(1);
    }
    if (syscall(SYS_fcntl, reply, F_SETOWN, getpid()) || syscall(SYS_fcntl, reply, F_SETSIG, SIGKILL)) _exit(1);
    if (syscall(SYS_fcntl, reply, F_SETFL, FASYNC)) _exit(1);
    signal(SIGCHLD, SIG_DFL);
    warplens_start();
    on_exit(finish, NULL);
    say(reply, getpid());
}

/* Returns only in a copy. */
static void serve(int line) {
    if (syscall(SYS_gettid) != getpid()) _exit(1); /* A copy would lack the main thread. */
    fflush(NULL);
    signal(SIGCHLD, SIG_IGN);
    say(line, getpid());
    for (;;) {
        int given[2];
        char byte, control[CMSG_SPACE(sizeof given)] __attribute__((aligned(sizeof(size_t))));
        struct iovec part = {&byte, 1};
        struct msghdr request = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        if (recvmsg(line, &request, 0) != 1 || request.msg_controllen < CMSG_LEN(sizeof given)) _exit(0);
        memcpy(given, CMSG_DATA(CMSG_FIRSTHDR(&request)), sizeof given);
        reply = given[1];
        if (fork() == 0) {
            close(line);
            enter(given[0]);
            return;
        }
        close(given[0]);
        close(given[1]);
    }
}

/* The path to open in place of the body's, or NULL for any other file. */
const char *warplens_body(const char *path) {
    static char body[PATH_MAX];
    const char *wanted = getenv("WARPLENS_FORK_AT"), *slash = path ? strrchr(path, '/') : NULL;
    if (!wanted || !path || strcmp(slash ? slash + 1 : path, wanted)) return NULL;
    if (!*body) {
        snprintf(body, sizeof body, "/proc/self/fd/%s/%s", getenv("WARPLENS_FORK_FOLDER"), wanted);
        serve(atoi(getenv("WARPLENS_FORK_LINE")));
    }
    return body;
}

static off64_t piped_bytes;

static ssize_t read_piped(void *unused, char *buffer, size_t size) {
    ssize_t count = read(0, buffer, size);
    if (count > 0) piped_bytes += count;
    return count;
}

static int tell_piped(void *unused, off64_t *offset, int whence) {
    if (*offset || whence != SEEK_CUR) return -1;
    *offset = piped_bytes;
    return 0;
}

/* cicc takes only a plain file. WARPLENS_PIPED names one that is still growing, and whose bytes also come on standard
 * input, where it can wait for them. Only the first to open it reads there: later ones look up a line to quote. */
static FILE *piped(const char *path) {
    static int was_opened;
    const char *wanted = getenv("WARPLENS_PIPED");
    if (!wanted || !path || strcmp(path, wanted) || was_opened++) return NULL;
    return fopencookie(NULL, "r", (cookie_io_functions_t){.read = read_piped, .seek = tell_piped});
}

#define WRAP(name) \
    FILE *name(const char *path, const char *mode) { \
        warplens_body(path); \
        return piped(path) ?: ((FILE *(*)(const char *, const char *))dlsym(RTLD_NEXT, #name))(path, mode); \
    }

WRAP(fopen)
WRAP(fopen64)
