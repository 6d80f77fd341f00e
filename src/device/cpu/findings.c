#include "device/cpu/findings.h"

#include "core/hash.h"
#include "formats/json.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FORMAT = 1,
    MAX_FILE_BYTES = 4096
};

static void find_folder(ls_path *folder) {
    static const char *const places[][2] = {
        {"LOCKSTEP_CACHE", ""}, {"XDG_CACHE_HOME", "/lockstep"}, {"HOME", "/.cache/lockstep"}};
    folder->text[0] = '\0';
    for (size_t i = 0; i < LS_COUNT(places); i++) {
        const char *root = getenv(places[i][0]);
        if (!root || !*root || (i > 0 && *root != '/')) /* XDG has a relative path ignored */
            continue;
        if (ls_path_format(folder, "%s%s/tuning", root, places[i][1]) != LS_OK)
            folder->text[0] = '\0';
        return;
    }
}

/* Of the lines that tell the first processor's kind, on x86 and on Arm. */
static uint64_t hash_cpu(void) {
    static const char *const fields[] = {"vendor_id",  "cpu family",      "model",
                                         "cache size", "CPU implementer", "CPU part"};
    uint64_t hash = 0;
    char line[256];
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file) && strcmp(line, "\n") != 0)
        for (size_t i = 0; i < LS_COUNT(fields); i++)
            if (strncmp(line, fields[i], strlen(fields[i])) == 0)
                hash = XXH3_64bits_withSeed(line, strlen(line), hash);
    if (file)
        fclose(file);
    return hash;
}

void ls_findings_open(ls_findings *findings, const ls_kernels *kernels) {
    find_folder(&findings->folder);
    findings->machine = (ls_label){""};
    ls_label_add(&findings->machine, "lockstep %s, %s kernels, CPU %016" PRIx64, ls_version(), kernels->name,
                 hash_cpu());
}

static bool find_file(ls_path *path, const ls_findings *findings, const char *subject) {
    uint64_t seed = XXH3_64bits(findings->machine.text, strlen(findings->machine.text));
    char name[LS_HASH_TEXT_SIZE];
    ls_hash_text(name, XXH3_128bits_withSeed(subject, strlen(subject), seed));
    return *findings->folder.text && ls_path_format(path, "%s/%s.json", findings->folder.text, name) == LS_OK;
}

static bool read_blocking(const json_t *object, ls_blocking *blocking) {
    ls_blocking read = {0};
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++) {
        const json_t *value = json_object_get(object, ls_knob_name(knob));
        if (!json_is_integer(value) || !ls_knob_allows(knob, (size_t)json_integer_value(value)))
            return false;
        *ls_knob_in(&read, knob) = (size_t)json_integer_value(value);
    }
    *blocking = read;
    return true;
}

bool ls_findings_read(const ls_findings *findings, const char *subject, ls_blocking *blocking) {
    ls_path path;
    char *text;
    size_t size;
    if (!find_file(&path, findings, subject) ||
        ls_read_file(path.text, MAX_FILE_BYTES, &text, &size) != LS_OK)
        return false;
    json_t *root = json_loadb(text, size, 0, NULL), *object;
    const char *machine, *its_subject;
    json_int_t format;
    bool found = json_unpack(root, "{s:I, s:s, s:s, s:o}", "format", &format, "machine", &machine, "subject",
                             &its_subject, "blocking", &object) == 0 &&
                 format == FORMAT && strcmp(machine, findings->machine.text) == 0 &&
                 strcmp(its_subject, subject) == 0 && read_blocking(object, blocking);
    json_decref(root);
    ls_free(text);
    return found;
}

/* It is not synced: a file that a crash leaves short is only tuned again. */
static void publish(const char *path, const char *text) {
    ls_path draft;
    if (ls_path_format(&draft, "%s.XXXXXX", path) != LS_OK)
        return;
    int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0)
        return;
    bool written = ls_write_all(fd, text, strlen(text), draft.text) == LS_OK;
    if (close(fd) != 0 || !written || rename(draft.text, path) != 0)
        unlink(draft.text);
}

void ls_findings_write(const ls_findings *findings, const char *subject, ls_finding found) {
    ls_path path;
    if (!find_file(&path, findings, subject) || ls_make_folders(findings->folder.text) != LS_OK)
        return;
    json_t *blocking = json_object();
    int failed = 0;
    for (ls_knob knob = 0; knob < LS_KNOBS; knob++)
        failed |= json_object_set_new(blocking, ls_knob_name(knob),
                                      json_integer((json_int_t)*ls_knob_in(&found.blocking, knob)));
    json_t *root = json_pack("{s:i, s:s, s:s, s:o, s:f}", "format", FORMAT, "machine", findings->machine.text,
                             "subject", subject, "blocking", blocking, "speedup", found.speedup);
    char *text = root && !failed ? ls_json_dump(root) : NULL;
    if (text)
        publish(path.text, text);
    ls_free(text);
    json_decref(root);
}
