/* Preloaded into the host's preprocessor, which can neither say where it looked nor read one file for another.
 *
 * In the folder WARPLENS_FOLDER, `trace` gets each path as a mark, the path and a NUL: + opened, - absent, = resolved,
 * o overlaid. A file `overlay-DEVICE-INODE` there is read in place of the file of that inode. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <linux/fcntl.h>

static const char *folder; /* Unset in a driver or a wrapper, whose own files are no input. */
static int trace = -1;

static int open_in_folder(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

__attribute__((constructor)) static void start(void) {
    const char *name = program_invocation_short_name;
    if ((!strcmp(name, "cc1plus") || strstr(name, "clang")) && (folder = getenv("WARPLENS_FOLDER")))
        trace = open_in_folder("trace", O_WRONLY | O_CREAT | O_APPEND);
}

static void note(char mark, const char *path) {
    int error = errno;
    struct iovec parts[] = {{&mark, 1}, {(void *)path, strlen(path) + 1}};
    if (trace >= 0 && writev(trace, parts, 2) != (ssize_t)parts[1].iov_len + 1) {
        perror("warplens: the temporary folder"); /* Half a trace would pass for a whole one. */
        _exit(1);
    }
    errno = error;
}

static int noted(int result, const char *path) {
    if (result < 0 && (errno == ENOENT || errno == ENOTDIR)) note('-', path);
    return result;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int), is_input = folder && (flags & O_ACCMODE) == O_RDONLY, overlay;
    va_end(rest);
    if (is_input) note('+', path);
    int file = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    struct stat found;
    if (!is_input || noted(file, path) < 0 || fstat(file, &found)) return file;
    char name[64];
    snprintf(name, sizeof name, "overlay-%llu-%llu", (unsigned long long)found.st_dev, (unsigned long long)found.st_ino);
    if ((overlay = open_in_folder(name, flags)) < 0) return file;
    note('o', path);
    close(file);
    return overlay;
}
int open64(const char *, int, ...) __attribute__((alias("open")));

/* clang opens nothing in a folder that it can't stat. The second name is that of glibc before 2.33. */
int our_stat(const char *path, void *found) __asm__("stat");
int our_stat(const char *path, void *found) { return noted(syscall(SYS_newfstatat, AT_FDCWD, path, found, 0), path); }
int our_xstat(int version, const char *path, void *found) __asm__("__xstat");
int our_xstat(int version, const char *path, void *found) { return our_stat(path, found); }

/* gcc opens a system header by its real path, which hides the links that led there. */
char *realpath(const char *path, char *resolved) {
    static char *(*next)(const char *, char *);
    if (!next) next = dlsym(RTLD_NEXT, "realpath");
    if ((resolved = next(path, resolved)) && strcmp(path, resolved)) note('=', path);
    return resolved;
}
