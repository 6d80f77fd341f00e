/* CoNLL: a word a line, with its tag in the last column, and a blank line after each sentence. */
#include "core/memory.h"
#include "formats/table/reader.h"

#include <jansson.h>
#include <string.h>

enum {
    SURVEYED_LINES = 200,
    PATIENCE_MS = 200, /* how long a pipe is given to show more than its first word */
    MAX_SENTENCE_WORDS = 1 << 20
};

typedef struct conll_file {
    bool tabs;    /* only tabs separate columns, so a word may hold spaces */
    size_t width; /* in columns */
    struct list {
        char *text; /* a JSON array of the sentence so far, without its ] */
        size_t size, capacity;
    } words, tags;
} conll_file;

typedef struct columns {
    size_t count; /* 0: the line ends a sentence */
    ls_text first, last;
} columns;

static bool starts_document(ls_text line) {
    return line.size >= 10 && memcmp(line.data, "-DOCSTART-", 10) == 0;
}

static ls_text trim_end(ls_text text) {
    while (text.size && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
        text.size--;
    return text;
}

/* A run of separators counts as one. Before a tab, the word may be empty. */
static columns split_line(ls_text line, bool tabs) {
    columns found = {0};
    line = trim_end(line);
    for (size_t at = 0; at < line.size && !starts_document(line);) {
        while (line.data[at] == ' ' || (line.data[at] == '\t' && (found.count || !tabs)))
            at++;
        size_t start = at;
        while (at < line.size && line.data[at] != '\t' && (tabs || line.data[at] != ' '))
            at++;
        found.last = trim_end((ls_text){line.data + start, at - start});
        if (!found.count++)
            found.first = found.last;
    }
    return found;
}

/* The first lines */

typedef struct survey {
    size_t words, sentences, tabbed;
    size_t scheme_tags, prose;        /* last columns such as O and B-PER; and those that no tag looks like */
    size_t widths[2][SURVEYED_LINES]; /* of each word's line: split by white space, and by tabs alone */
    bool has_documents;
} survey;

static void note_word(survey *seen, ls_text line) {
    columns by_tabs = split_line(line, true), by_spaces = split_line(line, false);
    ls_text tag = by_tabs.count > 1 ? by_tabs.last : by_spaces.last;
    seen->widths[false][seen->words] = by_spaces.count;
    seen->widths[true][seen->words++] = by_tabs.count;
    seen->tabbed += by_tabs.count > 1;
    seen->scheme_tags += (tag.size == 1 && tag.data[0] == 'O') ||
                         (tag.size > 2 && tag.data[1] == '-' && strchr("BIESLU", tag.data[0]));
    seen->prose += memchr(tag.data, ' ', tag.size) || (tag.data[0] >= 'a' && tag.data[0] <= 'z') ||
                   (tag.size > 1 && strchr(".!?]", tag.data[tag.size - 1]));
}

static ls_status take_survey(ls_source *source, survey *seen) {
    ls_position start = ls_source_hold(source);
    ls_status status = LS_OK;
    bool in_sentence = false;
    while (seen->words < SURVEYED_LINES && source->at.offset - start.offset < LS_SAMPLE_BYTES) {
        ls_text line;
        status = ls_source_read_line(source, &line);
        if (status != LS_OK || !line.data)
            break;
        bool is_word = split_line(line, false).count > 0;
        seen->has_documents |= starts_document(line);
        seen->sentences += is_word && !in_sentence;
        in_sentence = is_word;
        if (is_word)
            note_word(seen, line);
        if (is_word && seen->words == 1)
            ls_stream_set_deadline(source->stream, PATIENCE_MS);
    }
    ls_stream_set_deadline(source->stream, -1);
    ls_source_rewind(source, start);
    return status == LS_ERR_CANCELLED ? LS_OK : status;
}

/* Follows the majority, so that a ragged first line is blamed and not believed. Returns the lines that fit.
 */
static size_t choose_shape(conll_file *file, const survey *seen) {
    file->tabs = seen->tabbed && 2 * seen->tabbed >= seen->words;
    const size_t *widths = seen->widths[file->tabs];
    size_t most = 0;
    for (size_t i = 0; i < seen->words; i++) {
        size_t same = 0;
        for (size_t j = i; j < seen->words; j++)
            same += widths[j] == widths[i];
        if (same > most) {
            most = same;
            file->width = widths[i];
        }
    }
    return most;
}

ls_status ls_looks_like_conll(ls_source *source, bool *verdict) {
    survey seen = {0};
    conll_file file = {0};
    LS_TRY(take_survey(source, &seen));
    bool regular = 10 * choose_shape(&file, &seen) >= 9 * seen.words;
    bool has_sentences = seen.sentences > 1 && seen.words >= 2 * seen.sentences;
    *verdict = seen.has_documents || (file.width > 1 && 2 * seen.scheme_tags > seen.words) ||
               (regular && has_sentences && (file.width == 1 || 2 * seen.prose < seen.words));
    return LS_OK;
}

/* Records */

static int append(const char *text, size_t size, void *user) {
    struct list *list = user;
    if (LS_RESERVE(list->text, list->capacity, list->size + size) != LS_OK)
        return -1;
    memcpy(list->text + list->size, text, size);
    list->size += size;
    return 0;
}

static ls_status add_item(struct list *list, ls_text item) {
    json_t *string = json_stringn_nocheck(item.data, item.size);
    bool failed = !string || append(list->size ? "," : "[", 1, list) != 0 ||
                  json_dump_callback(string, append, list, JSON_ENCODE_ANY) != 0;
    json_decref(string);
    return failed ? ls_fail_nomem() : LS_OK;
}

static ls_status set_list(ls_row *row, size_t column, struct list *list) {
    if (append("]", 1, list) != 0)
        return ls_fail_nomem();
    LS_TRY(ls_row_set(row, column, (ls_text){list->text, list->size}));
    row->spans[column].nested = true;
    return LS_OK;
}

static ls_status add_word(ls_reader *reader, ls_text line, columns found, uint64_t number) {
    conll_file *file = reader->state;
    LS_TRY(ls_source_check_utf8(&reader->source, line, number));
    if (found.count != file->width)
        return ls_fail_at(LS_ERR_BAD_ROW, &reader->source, number,
                          "the line has %zu column%s, where the others have %zu, separated by %s",
                          found.count, found.count == 1 ? "" : "s", file->width,
                          file->tabs ? "tabs" : "spaces");
    LS_TRY(add_item(&file->words, found.first));
    return file->width > 1 ? add_item(&file->tags, found.last) : LS_OK;
}

/* A sentence with a bad line is read to its end, and is one bad row. */
static ls_status next_sentence(ls_reader *reader, ls_row *row) {
    conll_file *file = reader->state;
    ls_source *source = &reader->source;
    ls_row_clear(row);
    file->words.size = file->tags.size = 0;
    ls_status fault = LS_OK;
    size_t words = 0, bytes = 0;
    for (;;) {
        ls_text line;
        uint64_t number = source->at.line;
        ls_source_release(source);
        LS_TRY(ls_source_read_line(source, &line));
        columns found = split_line(line, file->tabs);
        if (!line.data || (words && !found.count))
            break;
        if (!found.count)
            continue;
        if (!words++)
            row->line = number;
        bytes += line.size;
        if (words > MAX_SENTENCE_WORDS || bytes > LS_MAX_RECORD_BYTES)
            return ls_fail_at(LS_ERR_UNSUPPORTED, source, row->line,
                              "the sentence is longer than the limit of %d words or %d MiB; a blank line "
                              "must follow each",
                              MAX_SENTENCE_WORDS, LS_MAX_RECORD_MIB);
        if (fault == LS_OK)
            fault = add_word(reader, line, found, number);
        if (fault != LS_OK && fault != LS_ERR_BAD_ROW)
            return fault;
    }
    if (fault != LS_OK || !words)
        return fault;
    LS_TRY(set_list(row, 0, &file->words));
    return file->width > 1 ? set_list(row, 1, &file->tags) : LS_OK;
}

static void free_conll(void *state) {
    conll_file *file = state;
    ls_free(file->words.text);
    ls_free(file->tags.text);
    ls_free(file);
}

ls_status ls_open_conll(ls_reader *reader) {
    conll_file *file = reader->state = ls_alloc(1, sizeof *file);
    if (!file)
        return ls_fail_nomem();
    reader->free_state = free_conll;
    survey seen = {0};
    LS_TRY(take_survey(&reader->source, &seen));
    if (!choose_shape(file, &seen))
        return ls_open_empty(reader);
    reader->next = next_sentence;
    LS_TRY(ls_row_set(&reader->names, 0, (ls_text){"tokens", 6}));
    return file->width > 1 ? ls_row_set(&reader->names, 1, (ls_text){"tags", 4}) : LS_OK;
}
