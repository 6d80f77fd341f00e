/* A tag for each word of a sentence. */
#include "tasks/passages.h"
#include "tasks/prefix_space.h"
#include "tasks/tag_scheme.h"
#include "tasks/task.h"

enum {
    WHOLE = -1
};

/* A sample lacks the words that are past the maximum length or have no tokens. Such a sentence is also kept
 * here, to be scored in full. Its sample's label, which follows it through any holding out, is its index;
 * the label of every other is WHOLE. */
typedef struct tagger {
    ls_tag_scheme scheme;
    ls_passages kept;
    int32_t *kept_tags; /* beside kept.words */
    size_t tag_capacity;
    json_t *first_kept; /* by a data set's fingerprint, so that scoring one again keeps nothing more */
} tagger;

static ls_status check_tagged(const ls_dataset *dataset) {
    for (size_t i = 0; i < dataset->count; i++)
        if (dataset->records[i].label_count != dataset->records[i].text_count)
            return ls_dataset_refuse(dataset, i,
                                     "the sentence has %zu words and %zu tags, but each word needs one",
                                     dataset->records[i].text_count, dataset->records[i].label_count);
    return LS_OK;
}

static bool are_numbers(const ls_labels *labels) {
    for (size_t id = 0; id < labels->count; id++)
        if (labels->names[id][strspn(labels->names[id], "0123456789")])
            return false;
    return true;
}

static ls_status open_tag(ls_task *task, const ls_dataset *dataset) {
    static const char *const names[] = {"loss", "f1", "precision", "recall", "accuracy", NULL};
    task->metric_names = names;
    LS_TRY(check_tagged(dataset));
    if (task->recipe)
        LS_TRY(ls_labels_merge(&task->labels, dataset, task->warnings));
    if (task->recipe && are_numbers(&task->labels))
        LS_TRY(ls_warn(task->warnings,
                       "the tags of %s are numbers, so each word counts as an entity; for the F1 of real "
                       "entities, give names such as B-PER and O",
                       dataset->name));
    tagger *own = task->own = ls_alloc(1, sizeof *own);
    if (!own || !(own->first_kept = json_object()))
        return ls_fail_nomem();
    LS_TRY(ls_tag_scheme_init(&own->scheme, (const char *const *)task->labels.names, task->labels.count));
    return ls_passages_init(&own->kept, task->model->tokenizer, task->max_length, true);
}

static void release(ls_task *task) {
    tagger *own = task->own;
    if (!own)
        return;
    ls_tag_scheme_release(&own->scheme);
    ls_passages_release(&own->kept);
    ls_free(own->kept_tags);
    json_decref(own->first_kept);
    ls_free(own);
}

/* Encoding */

/* *next is the index that the next sentence to be kept has, which it may have had since an earlier call. */
static ls_status add_sentence(const ls_task *task, ls_samples *samples, const ls_text *words,
                              const int32_t *tags, size_t count, size_t *next) {
    tagger *own = task->own;
    ls_passages *kept = &own->kept;
    size_t index = kept->count, first = kept->word_count, origin = 0, tagged = 0;
    LS_TRY(LS_RESERVE(own->kept_tags, own->tag_capacity, first + count));
    LS_TRY(ls_passages_add_words(kept, words, count));
    LS_TRY(ls_passages_add_window(kept, index, 0, samples, &origin));
    for (size_t word = 0; word < count; word++) {
        size_t token = kept->words[first + word].token;
        own->kept_tags[first + word] = tags[word];
        if (token < kept->room) {
            samples->tags.ids[origin + token] = tags[word];
            tagged++;
        }
    }
    bool too_long = kept->items[index].token_count > kept->room, whole = tagged == count && !too_long;
    samples->truncated += too_long && task->recipe;
    samples->labels[samples->count - 1] = whole ? WHOLE : (int32_t)*next;
    if (whole || *next < index)
        ls_passages_truncate(kept, index);
    *next += !whole;
    return LS_OK;
}

static ls_status add_sentences(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                               const int32_t *tags) {
    tagger *own = task->own;
    char fingerprint[LS_HASH_TEXT_SIZE];
    ls_dataset_fingerprint(dataset, fingerprint);
    json_t *known = json_object_get(own->first_kept, fingerprint);
    size_t first = known ? (size_t)json_integer_value(known) : own->kept.count, next = first, capacity = 0;
    ls_text *words = NULL;
    ls_status status = LS_OK;
    for (size_t i = 0; i < dataset->count && status == LS_OK; i++) {
        const ls_record *record = &dataset->records[i];
        status = LS_RESERVE(words, capacity, record->text_count);
        for (size_t word = 0; word < record->text_count && status == LS_OK; word++)
            words[word] = ls_dataset_text(dataset, i, word);
        if (status == LS_OK)
            status =
                add_sentence(task, samples, words, tags + record->first_label, record->text_count, &next);
    }
    ls_free(words);
    LS_TRY(status);
    bool noted = json_object_set_new(own->first_kept, fingerprint, json_integer((json_int_t)first)) == 0;
    return noted ? LS_OK : ls_fail_nomem();
}

static ls_status encode(const ls_task *task, ls_samples *samples, const ls_dataset *dataset,
                        const char *known_from) {
    tagger *own = task->own;
    LS_TRY(check_tagged(dataset));
    if (!task->recipe) { /* only a trainer comes back to earlier data */
        ls_passages_truncate(&own->kept, 0);
        json_object_clear(own->first_kept);
    }
    int32_t *tags = ls_alloc(dataset->label_count, sizeof *tags);
    if (!tags)
        return ls_fail_nomem();
    bool is_training_data = json_object_size(own->first_kept) == 0;
    ls_status status = ls_labels_assign(&task->labels, dataset, known_from, tags);
    if (status == LS_OK)
        status = ls_tag_scheme_check(&own->scheme, dataset, tags, is_training_data ? task->warnings : NULL);
    if (status == LS_OK)
        status = add_sentences(task, samples, dataset, tags);
    ls_free(tags);
    return status;
}

/* Scoring */

typedef struct tally {
    const ls_task *task;
    ls_metrics *metrics;
    int32_t *truth, *guess;
    size_t *kept; /* the kept sentences among the samples */
    size_t kept_count;
} tally;

static void count_sentence(tally *t, const int32_t *truth, const int32_t *guess, size_t count) {
    const ls_tag_scheme *scheme = &((const tagger *)t->task->own)->scheme;
    ls_class_tally *types = t->metrics->classes;
    t->metrics->items += count;
    for (size_t word = 0; word < count; word++)
        t->metrics->right_items += guess[word] == truth[word] ||
                                   (guess[word] < 0 && scheme->meanings[truth[word]].role == LS_TAG_OUTSIDE);
    ls_tag_span real = {0}, found = {0};
    while (ls_next_entity(scheme, truth, count, &real))
        types[real.type].figures.support++;
    real = (ls_tag_span){0};
    bool more = ls_next_entity(scheme, truth, count, &real);
    while (ls_next_entity(scheme, guess, count, &found)) {
        while (more && real.start < found.start)
            more = ls_next_entity(scheme, truth, count, &real);
        types[found.type].figures.predicted++;
        types[found.type].correct +=
            more && real.start == found.start && real.end == found.end && real.type == found.type;
    }
}

static ls_status count_chunk(void *user, const ls_batch *chunk, size_t first, const float *probabilities) {
    (void)first;
    tally *t = user;
    size_t width = t->task->labels.count;
    for (size_t s = 0; s < chunk->samples; s++) {
        if (chunk->labels[s] != WHOLE) {
            t->kept[t->kept_count++] = (size_t)chunk->labels[s];
            continue;
        }
        size_t words = 0;
        for (size_t token = chunk->offsets[s]; token < chunk->offsets[s + 1]; token++)
            if (chunk->tags[token] >= 0) {
                t->truth[words] = chunk->tags[token];
                t->guess[words++] = ls_likeliest(probabilities + (token - chunk->offsets[0]) * width, width);
            }
        count_sentence(t, t->truth, t->guess, words);
    }
    return LS_OK;
}

static ls_status count_all(tally *t, ls_scoring scoring, const ls_samples *samples) {
    const tagger *own = t->task->own;
    t->truth = ls_alloc(t->task->max_length, sizeof *t->truth);
    t->guess = ls_alloc(LS_MAX(t->task->max_length, own->kept.word_count), sizeof *t->guess);
    t->kept = ls_alloc(samples->count + 1, sizeof *t->kept);
    if (!t->truth || !t->guess || !t->kept)
        return ls_fail_nomem();
    double *values = t->metrics->values;
    LS_TRY(ls_score_chunks(&scoring, samples, count_chunk, t, t->metrics));
    scoring.after_chunk = NULL; /* it counts sentences, not windows */
    LS_TRY(ls_passages_tag(&own->kept, t->kept, t->kept_count, &scoring, t->guess, NULL));
    for (size_t i = 0; i < t->kept_count; i++) {
        const ls_passage *sentence = &own->kept.items[t->kept[i]];
        count_sentence(t, own->kept_tags + sentence->first_word, t->guess + sentence->first_word,
                       sentence->word_count);
    }
    ls_class_metrics pooled = ls_metrics_summarise_classes(t->metrics).pooled;
    values[1] = pooled.f1;
    values[2] = pooled.precision;
    values[3] = pooled.recall;
    values[4] = ls_ratio(t->metrics->right_items, t->metrics->items);
    return LS_OK;
}

static ls_status score(ls_metrics **out, const ls_task *task, const ls_scoring *scoring,
                       const ls_samples *samples) {
    const ls_labels *types = &((const tagger *)task->own)->scheme.types;
    LS_TRY(ls_metrics_extend(out, task->metric_names, samples->count, types->names, types->count));
    tally t = {.task = task, .metrics = *out};
    ls_status status = count_all(&t, *scoring, samples);
    ls_free(t.truth);
    ls_free(t.guess);
    ls_free(t.kept);
    return status;
}

static ls_status describe(const ls_task *task, json_t *config, json_t *files) {
    LS_TRY(ls_record_prefix_space(files, task->model->tokenizer));
    return ls_task_describe_head(task, config, files);
}

const ls_task_kind ls_task_tag = {.name = "tag",
                                  .head = LS_HEAD_TOKEN,
                                  .open = open_tag,
                                  .encode = encode,
                                  .build = ls_task_build_head,
                                  .score = score,
                                  .describe = describe,
                                  .release = release,
                                  .takes = LS_TAKES_CLASS_WEIGHTS | LS_TAKES_SMOOTHING};
