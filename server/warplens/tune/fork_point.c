/* Preloaded into the preprocessor and cicc. When the program is about to open the file named by WARPLENS_FORK_AT, it
 * becomes a server instead: for each byte on the socket WARPLENS_FORK_LINE, a copy of it goes on from there, and the
 * copy's wait status is sent back. A first status of 0 says that this point has been reached. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS = 64 };

static void before_opening(const char *path) {
    static int is_past;
    const char *wanted = getenv("WARPLENS_FORK_AT"), *number = getenv("WARPLENS_FORK_LINE");
    if (is_past || !path || !wanted || !number || strcmp(path, wanted)) return;
    is_past = 1;
    if (syscall(SYS_gettid) != getpid()) _exit(1); /* A copy would lack the main thread. */

    /* Copies share the positions in open files, so each must get them as they are now. */
    off_t positions[DESCRIPTORS];
    for (int file = 3; file < DESCRIPTORS; ++file) positions[file] = lseek(file, 0, SEEK_CUR);
    int line = atoi(number), status = 0;
    char request;
    while (write(line, &status, sizeof status) == sizeof status && read(line, &request, 1) == 1) {
        for (int file = 3; file < DESCRIPTORS; ++file)
            if (positions[file] >= 0) lseek(file, positions[file], SEEK_SET);
        pid_t copy = fork();
        if (copy == 0) return;
        if (copy < 0 || waitpid(copy, &status, 0) < 0) break;
    }
    _exit(1);
}

#define WRAP_FOPEN(name) \
    void *name(const char *path, const char *mode) { \
        before_opening(path); \
        return ((void *(*)(const char *, const char *))dlsym(RTLD_NEXT, #name))(path, mode); \
    }

#define WRAP_OPEN(name) \
    int name(const char *path, int flags, ...) { \
        va_list rest; \
        va_start(rest, flags); \
        int mode = va_arg(rest, int); \
        va_end(rest); \
        before_opening(path); \
        return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, #name))(path, flags, mode); \
    }

WRAP_FOPEN(fopen)
WRAP_FOPEN(fopen64)
WRAP_OPEN(open)
WRAP_OPEN(open64)
