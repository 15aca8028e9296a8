/* Preloaded into the host's preprocessor, which can neither say where it looked nor read one file for another.
 *
 * In the folder WARPLENS_FOLDER, `trace` gets each path as a mark, the path and a NUL: + opened, - absent, = resolved,
 * o overlaid. The files and links below `overlay` there are seen in place of those at the same path from the root. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <linux/fcntl.h>

const char *warplens_body(const char *path);

static const char *folder; /* Unset in a driver or a wrapper, whose own files are no input. */
static int trace = -1;
static char overlay[PATH_MAX]; /* Empty if there is none. */

static int open_in_folder(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

static mode_t kind_of(const char *path) {
    struct stat found;
    return syscall(SYS_newfstatat, AT_FDCWD, path, &found, AT_SYMLINK_NOFOLLOW) ? 0 : found.st_mode & S_IFMT;
}

/* Walks a path as the kernel would with the overlay on top. Returns `path` itself if the overlay has no say in it,
 * and else what to use, within `buffer`, which holds twice PATH_MAX. */
static const char *overlaid(const char *path, char *buffer) {
    char rest[2 * PATH_MAX], target[PATH_MAX], *next = rest, *real = stpcpy(buffer, overlay);
    if (!*overlay || strlen(path) >= PATH_MAX || (*path != '/' && !getcwd(real, PATH_MAX))) return path;
    if (!strcmp(real, "/")) *real = 0;
    strcpy(rest, path);
    int has_say = 0, links = 0;
    for (char *name; (name = strsep(&next, "/"));) {
        char *end = real + strlen(real);
        if (!strcmp(name, "..") && *real) *strrchr(real, '/') = 0;
        if (!*name || !strcmp(name, ".") || !strcmp(name, "..")) continue;
        if (end - real + strlen(name) + 2 > PATH_MAX) return path;
        sprintf(end, "/%s", name);
        mode_t above = kind_of(buffer), below = kind_of(real), kind = above ? above : below;
        has_say |= above && (above != S_IFDIR || below != S_IFDIR);
        if (!kind) return has_say ? real : path;
        if (kind != S_IFLNK) continue;
        ssize_t length = readlink(above ? buffer : real, target, sizeof target - 1);
        size_t left = next ? strlen(next) : 0;
        if (length < 0 || ++links > 40 || length + left + 2 > sizeof rest) return has_say ? "" : path;
        memmove(rest + length + 1, next ? next : "", left + 1);
        next = memcpy(rest, target, length);
        rest[length] = '/';
        *(*target == '/' ? real : end) = 0;
    }
    return !has_say ? path : kind_of(buffer) ? buffer : real;
}

static void limit(int resource, const char *variable) {
    struct rlimit now;
    rlim_t most = strtoull(getenv(variable), NULL, 10);
    if (!getrlimit(resource, &now) && most < now.rlim_cur) setrlimit(resource, &(struct rlimit){most, now.rlim_max});
}

/* Also called by each copy that fork_point.c makes, which has a folder of its own. */
__attribute__((constructor)) void warplens_start(void) {
    const char *name = program_invocation_short_name;
    if ((!strcmp(name, "cc1plus") || strstr(name, "clang")) && (folder = getenv("WARPLENS_FOLDER"))) {
        trace = open_in_folder("trace", O_WRONLY | O_CREAT | O_APPEND);
        snprintf(overlay, sizeof overlay, "%s/overlay", folder);
        if (!kind_of(overlay)) *overlay = 0;
        limit(RLIMIT_FSIZE, "WARPLENS_MOST_OUTPUT");
        limit(RLIMIT_DATA, "WARPLENS_MOST_MEMORY");
        signal(SIGXFSZ, _exit); /* With no core file in the user's folder. */
    }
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
    int mode = va_arg(rest, int);
    va_end(rest);
    const char *body = warplens_body(path);
    if (body || !folder || (flags & O_ACCMODE) != O_RDONLY) return syscall(SYS_openat, AT_FDCWD, body ?: path, flags, mode);
    char buffer[2 * PATH_MAX];
    const char *used = overlaid(path, buffer);
    if (used != path) note('o', path);
    if (used != buffer) note('+', used);
    return noted(syscall(SYS_openat, AT_FDCWD, used, flags, mode), used);
}
int open64(const char *, int, ...) __attribute__((alias("open")));

/* clang opens nothing in a folder that it can't stat. The second name is that of glibc before 2.33. */
int our_stat(const char *path, void *found) __asm__("stat");
int our_stat(const char *path, void *found) {
    char buffer[2 * PATH_MAX];
    const char *used = overlaid(path, buffer);
    return noted(syscall(SYS_newfstatat, AT_FDCWD, used, found, 0), used);
}
int our_xstat(int version, const char *path, void *found) __asm__("__xstat");
int our_xstat(int version, const char *path, void *found) { return our_stat(path, found); }

/* gcc opens a system header by its real path, which hides the links that led there. */
char *realpath(const char *path, char *resolved) {
    static char *(*next)(const char *, char *);
    if (!next) next = dlsym(RTLD_NEXT, "realpath");
    char buffer[2 * PATH_MAX];
    if (overlaid(path, buffer) != path) return resolved ? strcpy(resolved, path) : strdup(path);
    if ((resolved = next(path, resolved)) && strcmp(path, resolved)) note('=', path);
    return resolved;
}
