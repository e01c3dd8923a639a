#include "client/boinc/content.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>

#include "client/boinc/signature.h"
#include "common/error.h"
#include "common/file.h"

enum { PIECE = 64 << 10 };

static int open_plain(const char *path, GError **error)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) {
        error_system(error, "cannot read %s", path);
    } else if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_FORMAT, "%s: not a plain file", path);
        close(file);
        return -1;
    }
    return file;
}

static bool starts_with_link(const char *piece, size_t size)
{
    const char *line_end = memchr(piece, '\n', size);
    return memmem(piece, line_end ? (size_t)(line_end - piece) : size, "<soft_link>", strlen("<soft_link>"));
}

bool content_examine(const char *path, struct content *content, GError **error)
{
    *content = (struct content){0};
    int file = open_plain(path, error);
    if (file < 0)
        return false;
    g_autoptr(GChecksum) md5 = g_checksum_new(G_CHECKSUM_MD5);
    char piece[PIECE];
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(file, piece, sizeof piece))) > 0) {
        content->is_link |= content->size == 0 && starts_with_link(piece, (size_t)got);
        content->size += got;
        g_checksum_update(md5, (const guchar *)piece, got);
    }
    bool whole = got == 0 || error_system(error, "cannot read %s", path);
    close(file);
    g_strlcpy(content->md5, g_checksum_get_string(md5), sizeof content->md5);
    return whole;
}

static int verdict(int code, GError **error, const char *text)
{
    error_set(error, ERROR_VALUE, "%s", text);
    return code;
}

int content_judge(const struct content *content, const struct boinc_file *file, const char *key,
                  GError **error)
{
    if (file->nbytes > 0 && (double)content->size != file->nbytes)
        return verdict(BOINC_WRONG_SIZE, error, "it has the wrong size");
    if (*file->file_signature && !signature_verify(key, file->file_signature, content->md5))
        return verdict(BOINC_WRONG_SIGNATURE, error, "its signature is not the project's");
    if (*file->md5_cksum && g_ascii_strcasecmp(file->md5_cksum, content->md5) != 0)
        return verdict(BOINC_WRONG_MD5, error, "its MD5 checksum is wrong");
    if (content->is_link)
        return verdict(BOINC_DOWNLOAD_FAILED, error, "it is a link to another file");
    return 0;
}

static bool inflate_stream(gzFile in, FILE *out, int64_t limit, GError **error)
{
    char piece[PIECE];
    int got, code = Z_OK;
    while ((got = gzread(in, piece, sizeof piece)) > 0) {
        if ((limit -= got) < 0)
            return error_set(error, ERROR_FORMAT, "it inflates to more than its stated size");
        if (fwrite(piece, 1, (size_t)got, out) != (size_t)got)
            return error_system(error, "cannot inflate it");
    }
    gzerror(in, &code);
    if (code == Z_ERRNO || fflush(out) != 0)
        return error_system(error, "cannot inflate it");
    return code == Z_OK || error_set(error, ERROR_FORMAT, "its gzip data is damaged");
}

bool content_inflate(const char *from, const char *to, int64_t limit, GError **error)
{
    gzFile in = gzopen(from, "rbe");
    if (!in)
        return error_system(error, "cannot read %s", from);
    FILE *out = fopen(to, "we");
    bool whole = out ? inflate_stream(in, out, limit, error) : error_system(error, "cannot write %s", to);
    if (out)
        fclose(out);
    gzclose(in);
    return whole;
}

bool content_deflate(const char *from, const char *to, GError **error)
{
    int in = open_plain(from, error);
    if (in < 0)
        return false;
    gzFile out = gzopen(to, "wbe");
    char piece[PIECE];
    ssize_t got = -1;
    while (out && (got = read(in, piece, sizeof piece)) > 0 && gzwrite(out, piece, (unsigned)got) == got)
        ;
    bool whole = (out && gzclose(out) == Z_OK && got == 0) || error_system(error, "cannot compress %s", from);
    close(in);
    return whole;
}

bool content_install(const char *from, const char *to, bool executable, GError **error)
{
    int file = open_plain(from, error);
    if (file < 0)
        return false;
    bool synced = (fchmod(file, executable ? 0755 : 0644) == 0 && fsync(file) == 0) ||
                  error_system(error, "cannot write %s", to);
    close(file);
    return synced && content_make_parent(to, error) && file_rename(from, to, error);
}

static int open_subfolder(int parent, const char *name, bool make)
{
    if (make && mkdirat(parent, name, 0755) == 0 && fsync(parent) != 0)
        return -1;
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool content_find(const char *dir, const char *name, bool make, struct content_place *place, GError **error)
{
    *place = (struct content_place){.folder = -1};
    if (!strchr(name, '/')) {
        place->path = g_build_filename(dir, name, NULL);
        return true;
    }
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    char **part = parts;
    if (!make || file_make_folder(dir, 0755))
        place->folder = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int failure = errno;
    for (; part[1] && place->folder >= 0; part++) {
        int parent = place->folder;
        place->folder = open_subfolder(parent, *part, make);
        failure = errno;
        close(parent);
    }
    if (place->folder >= 0) {
        place->path = g_strdup_printf("/proc/self/fd/%d/./%s", place->folder, *part);
        return true;
    }
    if (failure == ENOTDIR || failure == ELOOP)
        return error_set(error, ERROR_MISMATCH, "a link or a file is in the place of its folder");
    errno = failure;
    return error_system(error, "cannot open the folder of %s", name);
}

void content_leave(struct content_place *place)
{
    if (place->folder >= 0)
        close(place->folder);
    g_free(place->path);
}

int content_pin(const char *dir, const char *name, const char *to)
{
    struct content_place place;
    errno = 0;
    int file = content_find(dir, name, false, &place, NULL) ? open_plain(place.path, NULL) : -1;
    int failure = file < 0 ? errno : 0;
    content_leave(&place);
    unlink(to);
    if (file < 0)
        return failure == EIO || failure == EMFILE || failure == ENFILE ? failure : ENOENT;
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    failure = linkat(AT_FDCWD, opened, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
    close(file);
    return failure;
}

/* No name holds a backslash, so one can stand for a slash. */
char *content_scratch_path(const char *scratch_dir, const char *name, const char *suffix)
{
    g_autofree char *flat = g_strdelimit(g_strdup(name), "/", '\\');
    return g_strdup_printf("%s/%s.%s", scratch_dir, flat, suffix);
}

char *content_scratch_owner(const char *scratch_name)
{
    const char *suffix = strrchr(scratch_name, '.');
    return g_strdelimit(g_strndup(scratch_name, suffix ? (size_t)(suffix - scratch_name) : 0), "\\", '/');
}

char *content_early_path(const char *dir, const char *name)
{
    return g_strdup_printf("%s/.%s.early", dir, name);
}

bool content_make_parent(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return file_make_folder(folder, 0755) || error_system(error, "cannot make %s", folder);
}

void content_disk_space(const char *path, double *total, double *available)
{
    struct statvfs disk = {0};
    bool known = statvfs(path, &disk) == 0;
    *total = known ? (double)disk.f_blocks * (double)disk.f_frsize : 0;
    *available = known ? (double)disk.f_bavail * (double)disk.f_frsize : 0;
}
