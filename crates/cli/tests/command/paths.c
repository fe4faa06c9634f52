/* Reaches a card at 7ab0:10:00.0 through each kind of function that takes a path: `paths CASE [FOLDER]`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CHECK(claim) ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #claim), exit(1)))
#define FAILS(call, code) CHECK((call) == -1 && errno == (code))
#define SAME(one, other) CHECK(strcmp(one, other) == 0)

#define ADDRESS "7ab0:10:00.0"
#define DEVICES "/sys/bus/pci/devices"
#define LISTED DEVICES "/" ADDRESS
#define CARD "/sys/devices/pci7ab0:10/" ADDRESS
#define RENDER_NODE "/dev/dri/by-path/pci-" ADDRESS "-render"

/* The compiler cannot see through these, and so calls the fortified functions. */
static volatile int reading = O_RDONLY;
static volatile size_t room = PATH_MAX;
static char buffer[PATH_MAX];

static int is_vendor(int fd) {
    char text[8] = "";
    return read(fd, text, 7) == 7 && !strcmp(text, "0x8086\n") && !close(fd);
}

static const char *target(const char *link) {
    ssize_t length = readlink(link, buffer, room - 1);
    CHECK(length > 0);
    buffer[length] = 0;
    return buffer;
}

static void files(void) {
    struct stat status;
    struct statx extended;
    struct statfs system;
    errno = EDOM;
    CHECK(is_vendor(open(LISTED "/vendor", reading)) && is_vendor(openat(AT_FDCWD, "//sys/./../" CARD "/vendor", reading)));
    CHECK(errno == EDOM);
    CHECK(is_vendor(fileno(fopen(CARD "/vendor", "r"))) && is_vendor(fileno(freopen(LISTED "/vendor", "r", stdin))));
    CHECK(!stat(LISTED, &status) && S_ISDIR(status.st_mode) && !lstat(LISTED, &status) && S_ISLNK(status.st_mode));
    CHECK(!statx(AT_FDCWD, LISTED "/class", 0, STATX_TYPE, &extended) && S_ISREG(extended.stx_mode));
    int (*old_stat)(int, const char *, struct stat *) = dlsym(RTLD_DEFAULT, "__xstat");
    CHECK(!old_stat(1, LISTED "/class", &status) && S_ISREG(status.st_mode));
    CHECK(!statfs(CARD, &system) && system.f_type == 0x62656572);
    CHECK(!fstatfs(open(CARD, O_PATH), &system) && system.f_type == 0x62656572);
    CHECK(!access(LISTED "/class", R_OK) && listxattr(CARD, NULL, 0) >= 0);
    SAME(target(LISTED), "../../../devices/pci7ab0:10/" ADDRESS);
    SAME(realpath(LISTED "/driver/" ADDRESS "/", buffer), CARD);
    SAME(canonicalize_file_name(LISTED "/subsystem/.."), "/sys/bus");
    FAILS(open(CARD "/none", reading), ENOENT);
    FAILS(open(CARD "/vendor/", reading), ENOTDIR);
    FAILS(open(CARD "/none/../vendor", reading), ENOENT);
    FAILS(open(LISTED, reading | O_NOFOLLOW), ELOOP);
}

static void relative(void) {
    char path[64];
    CHECK(!symlink(LISTED, "dangling") && !symlink("/sys/bus", "bus") && !symlink("loop", "loop"));
    CHECK(is_vendor(open("dangling/vendor", reading)) && is_vendor(open("bus/pci/devices/" ADDRESS "/vendor", reading)));
    CHECK(!access("dangling", F_OK));
    FAILS(open("loop", reading), ELOOP);
    CHECK(is_vendor(openat(open("/sys", reading), "bus/pci/devices/" ADDRESS "/vendor", reading)));
    int card = open(LISTED, reading), home = open(".", reading);
    CHECK(is_vendor(openat(card, "vendor", reading)) && !close(openat(card, "../../system/cpu/online", reading)));
    snprintf(path, sizeof path, "/proc/self/fd/%d", card);
    SAME(target(path), CARD);
    CHECK(is_vendor(open(strcat(path, "/subsystem/devices/" ADDRESS "/vendor"), reading)));
    CHECK(!chdir(LISTED) && is_vendor(open("vendor", reading)));
    SAME(getcwd(buffer, room), CARD);
    SAME(getcwd(path, sizeof CARD), CARD);
    SAME(target("/proc/self/cwd"), CARD);
    CHECK(!system("test -e ../../system/cpu && test \"$(pwd -P)\" = " CARD));
    CHECK(!chdir("../.."));
    SAME(get_current_dir_name(), "/sys/devices");
    CHECK(!fchdir(home) && !close(creat("file", 0600)));
}

static void writes(void) {
    CHECK(!chdir(CARD));
    FAILS(open("vendor", O_WRONLY), EACCES);
    FAILS(open(LISTED "/vendor", O_RDONLY | O_TRUNC), EACCES);
    FAILS(creat("new", 0600), EACCES);
    FAILS(access("vendor", W_OK), EACCES);
    CHECK(!fopen("vendor", "a") && errno == EACCES);
    FAILS(mkdir("new", 0700), EPERM);
    FAILS(mkdir("drm", 0700), EEXIST);
    FAILS(symlink("vendor", "new"), EPERM);
    FAILS(unlink("vendor"), EPERM);
    FAILS(rename("vendor", "new"), EPERM);
    FAILS(truncate("vendor", 0), EPERM);
    FAILS(chmod(RENDER_NODE, 0600), EPERM);
    FAILS(fchmod(open("vendor", reading), 0600), EPERM);
    CHECK(is_vendor(open("vendor", reading)));
}

static void nodes(void) {
    struct stat named, opened;
    struct statx extended;
    char version[64] = {0};
    int fd = open(RENDER_NODE, O_RDWR | O_CLOEXEC);
    CHECK(!stat(RENDER_NODE, &named) && S_ISCHR(named.st_mode) && major(named.st_rdev) == 226 && minor(named.st_rdev) >= 128);
    CHECK(!fstat(fd, &opened) && opened.st_mode == named.st_mode && opened.st_rdev == named.st_rdev);
    CHECK(!statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended) && extended.stx_rdev_minor == minor(named.st_rdev));
    CHECK(!access(RENDER_NODE, R_OK | W_OK) && fopen(RENDER_NODE, "r+") && write(fd, "x", 1) == -1);
    FAILS(ioctl(fd, _IOWR('d', 0, version), version), ENOTTY);
    DIR *folder = opendir("/dev/dri");
    for (struct dirent *entry; (entry = readdir(folder));) CHECK(entry->d_type == DT_CHR || entry->d_type == DT_DIR);
}

static int is_ours(const struct dirent *entry) { return !strcmp(entry->d_name, ADDRESS); }

static void listings(void) {
    struct dirent **list, *entry;
    glob_t found;
    int count = 0, all = scandir(DEVICES, &list, NULL, alphasort);
    for (int i = 1; i < all; i++) CHECK(strcmp(list[i - 1]->d_name, list[i]->d_name) < 0);
    CHECK(scandir(DEVICES, &list, is_ours, NULL) == 1);
    CHECK(!glob(DEVICES "/7ab0:*/vend?r", 0, NULL, &found) && found.gl_pathc == 1);
    CHECK(!symlink(DEVICES, "devices"));
    DIR *folder = opendir("devices");
    for (long before; before = telldir(folder), (entry = readdir(folder)); count++) {
        strcpy(buffer, entry->d_name);
        seekdir(folder, before);
        SAME(readdir(folder)->d_name, buffer);
    }
    CHECK(count == all);
    for (rewinddir(folder); readdir(folder);) count--;
    CHECK(count == 0);
    for (int fd = open(DEVICES, reading), length; (length = getdents64(fd, buffer, sizeof buffer)) > 0;) {
        for (char *at = buffer; at < buffer + length; at += ((struct dirent *)at)->d_reclen) count++;
    }
    CHECK(count == all);
}

static void read_in_handler(int signal) { CHECK(is_vendor(open(LISTED "/vendor", reading))); }

static void *wait_in_open(void *fifo) { return (void *)(long)open(fifo, reading); }

static void contexts(void) {
    int status;
    clearenv();
    stack_t small = {.ss_size = sysconf(_SC_MINSIGSTKSZ) + 8192};
    small.ss_sp = malloc(small.ss_size);
    CHECK(!sigaltstack(&small, NULL));
    CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = read_in_handler, .sa_flags = SA_ONSTACK}, NULL));
    raise(SIGUSR1);

    pid_t child = vfork();
    if (child == 0) _exit(chdir(LISTED) || !is_vendor(open("vendor", reading)));
    CHECK(waitpid(child, &status, 0) == child && status == 0 && access("vendor", F_OK));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    CHECK(!posix_spawn_file_actions_addopen(&actions, 0, LISTED "/vendor", O_RDONLY, 0));
    CHECK(!posix_spawnp(&child, "grep", &actions, NULL, (char *[]){"grep", "-q", "8086", NULL}, NULL));
    CHECK(waitpid(child, &status, 0) == child && status == 0);

    pthread_t thread;
    void *result;
    CHECK(!mkfifo("fifo", 0600) && !pthread_create(&thread, NULL, wait_in_open, "fifo"));
    CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
}

static size_t prefix;

static int print_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
    printf("nftw %s %s %d %d %o\n", path + prefix, path + at->base, kind, at->level, status->st_mode & S_IFMT);
    return strcmp(path + at->base, "gt") ? FTW_CONTINUE : FTW_SKIP_SUBTREE;
}

static int by_name(const FTSENT **one, const FTSENT **other) { return strcmp((*one)->fts_name, (*other)->fts_name); }

/* Prints what the C library's walks find, for a comparison with a plain copy of the folder. */
static void walks(char *root) {
    prefix = strlen(root);
    for (int flags = 0; flags < 2; flags++) {
        CHECK(!nftw(root, print_entry, 8, FTW_PHYS | FTW_ACTIONRETVAL | (flags ? FTW_DEPTH | FTW_CHDIR : 0)));
    }
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_PHYSICAL, by_name);
    int step = 0;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        printf("fts %04d %s %s %d %d\n", step++, entry->fts_path + prefix, entry->fts_name, entry->fts_info, entry->fts_level);
        if (entry->fts_info == FTS_D && !strcmp(entry->fts_name, "gt1")) fts_set(walk, entry, FTS_SKIP);
        if (!strcmp(entry->fts_name, "gt0")) printf("children %d\n", fts_children(walk, 0) != NULL);
    }
    CHECK(errno == 0 && !fts_close(walk));
}

int main(int argc, char **argv) {
#define CASE(name, ...) if (!strcmp(argv[1], #name)) return name(__VA_ARGS__), 0
    CASE(files);
    CASE(relative);
    CASE(writes);
    CASE(nodes);
    CASE(listings);
    CASE(contexts);
    CASE(walks, argv[2]);
    return 2;
}
