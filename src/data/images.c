#include "data/images.h"

#include "core/files.h"
#include "core/options.h"
#include "data/strata.h"
#include "kernels/scalar.h"

#include <math.h>
#include <xxhash.h>

enum {
    CHECKED_PER_THREAD = 16
};

/* A random crop's least share of the area, and the logarithm of its most lopsided shape, 4:3. */
static const double LEAST_AREA = 0.5, LOG_LONGEST_SHAPE = 0.2876820724517809;

/* Work that can fail, on a pool */

typedef ls_status fallible_task(const void *job, size_t index);

typedef struct attempt {
    fallible_task *task;
    const void *job;
    atomic_size_t first_failure;
} attempt;

static void attempt_one(void *user, size_t index, size_t thread) {
    (void)thread;
    attempt *a = user;
    size_t first = atomic_load(&a->first_failure);
    if (index > first || a->task(a->job, index) == LS_OK)
        return;
    while (index < first && !atomic_compare_exchange_weak(&a->first_failure, &first, index))
        ;
}

/* Messages belong to threads, so the caller's repeats the first task that failed. *done is its index. */
static ls_status run_all(ls_pool *pool, size_t count, fallible_task *task, const void *job, size_t *done) {
    attempt a = {task, job, count};
    ls_pool_run(pool, count, attempt_one, &a);
    for (*done = a.first_failure; *done < count; ++*done)
        LS_TRY(task(job, *done));
    return LS_OK;
}

/* Files */

/* Unless `expected` is NULL, the contents must have that hash. */
static ls_status decode_file(ls_picture *picture, char hash[LS_HASH_TEXT_SIZE], const char *path,
                             const char *expected) {
    char *bytes;
    size_t size;
    ls_status status = ls_read_file(path, LS_MAX_IMAGE_BYTES, &bytes, &size);
    if (status != LS_OK)
        return status == LS_ERR_NOMEM || expected ? status : LS_ERR_BAD_ROW;
    ls_hash_text(hash, XXH3_128bits(bytes, size));
    status = expected && strcmp(hash, expected) != 0
                 ? ls_fail(LS_ERR_FORMAT, "%s has changed since it was checked", path)
                 : ls_picture_decode(picture, (ls_bytes){bytes, size});
    ls_free(bytes);
    return status == LS_ERR_BAD_ROW ? ls_fail(status, "%s: %s", path, ls_last_error()) : status;
}

typedef struct finding {
    char hash[LS_HASH_TEXT_SIZE];
    ls_picture picture; /* without its pixels */
} finding;

typedef struct inspection {
    const char *const *paths;
    finding *findings;
} inspection;

static ls_status inspect(const void *job, size_t index) {
    const inspection *files = job;
    finding *found = &files->findings[index];
    LS_REQUIRE(files->paths[index]);
    LS_TRY(decode_file(&found->picture, found->hash, files->paths[index], NULL));
    ls_free(found->picture.pixels);
    return LS_OK;
}

static ls_status add_file(ls_dataset *dataset, const char *path, const finding *found, const char *label) {
    LS_TRY(ls_dataset_add_file(dataset, path, found->hash, label));
    const ls_picture *picture = &found->picture;
    ls_image_survey *survey = &dataset->survey;
    survey->peak_bytes = LS_MAX(survey->peak_bytes, picture->peak_bytes);
    survey->longest_side = LS_MAX(survey->longest_side, LS_MAX(picture->rows, picture->columns));
    if (picture->clipped && survey->clipped++ == 0)
        survey->first_clipped = dataset->count - 1;
    return LS_OK;
}

static ls_status add_files(ls_dataset *dataset, inspection files, const char *const *labels, size_t count,
                           ls_pool *pool) {
    size_t round = CHECKED_PER_THREAD * ls_pool_threads(pool), good;
    for (size_t first = 0; first < count; first += round, files.paths += good) {
        ls_status status = run_all(pool, LS_MIN(round, count - first), inspect, &files, &good);
        for (size_t i = 0; i < good; i++)
            LS_TRY(add_file(dataset, files.paths[i], &files.findings[i], labels[first + i]));
        LS_TRY(status);
    }
    return LS_OK;
}

ls_status ls_dataset_add_images(ls_dataset *dataset, const char *const *paths, const char *const *labels,
                                size_t count, const ls_layout *layout) {
    LS_REQUIRE(dataset && ((paths && labels) || !count));
    ls_layout resolved;
    ls_layout_init(&resolved, sizeof resolved);
    LS_TRY(ls_options_read(&resolved, sizeof resolved, layout, "ls_layout"));
    LS_TRY(ls_layout_resolve(&resolved));
    ls_pool *pool;
    LS_TRY(ls_pool_create(&pool, LS_MAX(LS_MIN((size_t)resolved.threads, count), 1)));
    inspection files = {paths, ls_alloc(CHECKED_PER_THREAD * ls_pool_threads(pool), sizeof(finding))};
    ls_status status = files.findings ? add_files(dataset, files, labels, count, pool) : ls_fail_nomem();
    ls_free(files.findings);
    ls_pool_free(pool);
    return status;
}

/* Crops and flips */

typedef enum draw {
    DRAW_FLIP,
    DRAW_AREA,
    DRAW_SHAPE,
    DRAW_TOP,
    DRAW_LEFT
} draw;

static double uniform(ls_random_key key, draw which, double low, double high) {
    return low + (high - low) * (double)(ls_random_bits(key, 0, which) >> 11) * 0x1p-53;
}

static ls_extent random_extent(ls_random_key key, draw which, double wanted, size_t size, size_t resized) {
    size_t length = LS_MIN(LS_MAX((size_t)(wanted + 0.5), 1), size);
    return (ls_extent){ls_random_below(key, 0, which, size - length + 1), length, resized};
}

ls_framing ls_random_framing(const ls_image_source *source, const ls_picture *picture, ls_random_key step,
                             size_t position) {
    const ls_preprocessor *p = &source->preprocessor;
    ls_random_key key =
        ls_random_key_for((uint64_t)step.word[1] << 32 | step.word[0], LS_RANDOM_AUGMENT, position);
    ls_framing framing = ls_usual_framing(p, picture);
    framing.mirrored = source->flips && ls_random_below(key, 0, DRAW_FLIP, 2);
    if (!source->crops)
        return framing;
    size_t height = ls_picture_height(picture), width = ls_picture_width(picture);
    double area = (double)(height * width) * uniform(key, DRAW_AREA, LEAST_AREA, 1);
    double shape = ls_exp(uniform(key, DRAW_SHAPE, -LOG_LONGEST_SHAPE, LOG_LONGEST_SHAPE));
    framing.down = random_extent(key, DRAW_TOP, sqrt(area / shape), height, p->height);
    framing.across = random_extent(key, DRAW_LEFT, sqrt(area * shape), width, p->width);
    return framing;
}

/* A chunk's pixels */

typedef struct chunk_job {
    const ls_image_source *source;
    const int32_t *items;
    const ls_pass *pass;
    bool training;
    float *rows;
} chunk_job;

static ls_status decode_item(ls_picture *picture, const ls_image_source *source, size_t item) {
    if (source->in_memory) {
        ls_status status = ls_picture_decode(picture, source->in_memory[item]);
        return status == LS_ERR_BAD_ROW ? ls_fail(status, "images[%zu]: %s", item, ls_last_error()) : status;
    }
    const ls_image_file *file = &source->files[item];
    char hash[LS_HASH_TEXT_SIZE];
    return decode_file(picture, hash, file->path, file->hash);
}

static ls_status make_row(const void *job, size_t sample) {
    const chunk_job *chunk = job;
    const ls_preprocessor *p = &chunk->source->preprocessor;
    ls_picture picture;
    LS_TRY(decode_item(&picture, chunk->source, (size_t)chunk->items[sample]));
    ls_framing framing = chunk->training
                             ? ls_random_framing(chunk->source, &picture, chunk->pass->dropout_key,
                                                 chunk->pass->first_sample + sample)
                             : ls_usual_framing(p, &picture);
    ls_status status =
        ls_preprocess(chunk->rows + sample * p->height * p->width * LS_IMAGE_CHANNELS, p, &picture, framing);
    ls_free(picture.pixels);
    return status;
}

static ls_status make_rows(const void *source, const int32_t *items, const ls_pass *pass, bool training,
                           ls_pool *pool, float *rows) {
    size_t done;
    return run_all(pool, pass->samples, make_row, &(chunk_job){source, items, pass, training, rows}, &done);
}

/* Samples */

static ls_status start_adding(ls_samples *samples, ls_image_source *source, size_t count) {
    if (count > INT32_MAX - source->count)
        return ls_fail(LS_ERR_ARGUMENT, "there are more images than the limit of %d", INT32_MAX);
    source->maker = (ls_feature_maker){make_rows, source};
    samples->maker = &source->maker;
    return ls_samples_reserve(samples, samples->count + count, samples->tokens.count + count);
}

static void add_item(ls_samples *samples, size_t item) {
    samples->offsets[samples->count] = samples->tokens.count;
    samples->tokens.ids[samples->tokens.count++] = (int32_t)item;
    samples->offsets[++samples->count] = samples->tokens.count;
}

ls_status ls_samples_add_images(ls_samples *samples, ls_image_source *source, const ls_bytes *images,
                                size_t count) {
    LS_TRY(start_adding(samples, source, count));
    source->in_memory = images;
    for (size_t i = 0; i < count; i++) {
        LS_REQUIRE(images[i].data || !images[i].size);
        add_item(samples, i);
    }
    return LS_OK;
}

static ls_text hash_of(const void *dataset, size_t sample) {
    return ls_dataset_text(dataset, sample, 0);
}

static ls_status add_distinct(ls_samples *samples, ls_image_source *source, const ls_dataset *dataset,
                              size_t *numbers) {
    size_t first = source->count, distinct;
    LS_TRY(ls_number_distinct(numbers, &distinct, dataset->count, hash_of, dataset));
    LS_TRY(LS_RESERVE(source->files, source->capacity, first + distinct));
    memset(source->files + first, 0, distinct * sizeof *source->files);
    source->count += distinct;
    for (size_t i = 0; i < dataset->count; i++) {
        ls_image_file *file = &source->files[first + numbers[i]];
        if (!file->path && !(file->path = ls_format("%s", dataset->files[i])))
            return ls_fail_nomem();
        memcpy(file->hash, hash_of(dataset, i).data, sizeof file->hash);
        add_item(samples, first + numbers[i]);
    }
    return LS_OK;
}

ls_status ls_samples_add_image_files(ls_samples *samples, ls_image_source *source,
                                     const ls_dataset *dataset) {
    LS_TRY(start_adding(samples, source, dataset->count));
    size_t resizing = ls_preprocess_bytes(&source->preprocessor, dataset->survey.longest_side);
    source->thread_bytes = LS_MAX(source->thread_bytes, dataset->survey.peak_bytes + resizing);
    size_t *numbers = ls_alloc(dataset->count, sizeof *numbers);
    ls_status status = numbers ? add_distinct(samples, source, dataset, numbers) : ls_fail_nomem();
    ls_free(numbers);
    return status;
}

void ls_image_source_release(ls_image_source *source) {
    for (size_t i = 0; i < source->count; i++)
        ls_free(source->files[i].path);
    ls_free(source->files);
}
