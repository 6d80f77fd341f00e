#include "formats/hub/environment.h"

#include "core/memory.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT = 10,
    MAX_TOKEN_FILE = 1 << 20
};

const char *ls_hub_variable(const char *name, const char *older_name) {
    const char *value = getenv(name);
    if ((!value || !*value) && older_name)
        value = getenv(older_name);
    return value && *value ? value : NULL;
}

bool ls_hub_flag(const char *name, const char *older_name) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    const char *value = ls_hub_variable(name, older_name);
    for (size_t i = 0; value && i < LS_COUNT(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0)
            return true;
    return false;
}

double ls_hub_timeout(const char *name) {
    const char *value = ls_hub_variable(name, NULL);
    long seconds = value ? strtol(value, NULL, 10) : 0;
    return seconds > 0 ? (double)seconds : DEFAULT_TIMEOUT;
}

/* base + rest, with a leading ~ replaced by the home folder. */
static ls_status expand(ls_path *path, const char *base, const char *rest) {
    if (base[0] != '~' || (base[1] != '/' && base[1] != '\0'))
        return ls_path_format(path, "%s%s", base, rest);
    const char *home = ls_hub_variable("HOME", NULL);
    struct passwd entry, *found;
    char strings[PATH_MAX];
    if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        home = entry.pw_dir;
    if (!home)
        return ls_fail(LS_ERR_NOT_FOUND, "there is no home folder for the model cache; set HF_HOME");
    return ls_path_format(path, "%s%s%s", home, base + 1, rest);
}

/* `chosen` if it is not NULL, or else $HF_HOME + `leaf`. */
static ls_status locate(ls_path *path, const char *chosen, const char *leaf) {
    if (chosen)
        return expand(path, chosen, "");
    const char *hf_home = ls_hub_variable("HF_HOME", NULL);
    if (hf_home)
        return expand(path, hf_home, leaf);
    const char *caches = ls_hub_variable("XDG_CACHE_HOME", NULL);
    ls_path rest;
    LS_TRY(ls_path_format(&rest, "/huggingface%s", leaf));
    return expand(path, caches ? caches : "~/.cache", rest.text);
}

ls_status ls_hub_cache_root(ls_path *root) {
    return locate(root, ls_hub_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "/hub");
}

/* The token goes into a header, so it must be one printable word. */
static ls_status copy_token(char **token, const char *text, const char *origin) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~')
        length++;
    if (text[length + strspn(text + length, blanks)] != '\0')
        return ls_fail(LS_ERR_ARGUMENT, "the token in %s has a space or a character that no token has",
                       origin);
    if (length == 0)
        return LS_OK;
    *token = ls_copy_string(text, length);
    return *token ? LS_OK : ls_fail_nomem();
}

ls_status ls_hub_token(char **token) {
    *token = NULL;
    if (ls_hub_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN", NULL))
        return LS_OK;
    const char *value = ls_hub_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (value)
        return copy_token(token, value, "HF_TOKEN");
    ls_path path;
    if (locate(&path, ls_hub_variable("HF_TOKEN_PATH", NULL), "/token") != LS_OK || !ls_is_file(path.text))
        return LS_OK;
    char *text;
    size_t size;
    LS_TRY(ls_read_file(path.text, MAX_TOKEN_FILE, &text, &size));
    ls_status status = copy_token(token, text, path.text);
    ls_free(text);
    return status;
}
