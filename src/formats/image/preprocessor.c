#include "formats/image/preprocessor.h"

#include "core/memory.h"

#include <string.h>

enum {
    USUAL_SIDE = 224,
    CONVNEXT_SIDE = 384, /* its default, and the size from which it stretches instead of cropping */
};

typedef struct settings {
    const json_t *json;
    const char *folder;
} settings;

#define refuse(from, status, format, ...)                                                                    \
    ls_fail(status, "%s/" LS_PREPROCESSOR_FILE ": " format, (from)->folder, __VA_ARGS__)

/* NULL if it is absent or null. */
static const json_t *setting(const settings *from, const char *key) {
    const json_t *value = json_object_get(from->json, key);
    return json_is_null(value) ? NULL : value;
}

static ls_status read_flag(const settings *from, const char *key, bool fallback, bool *out) {
    const json_t *value = setting(from, key);
    *out = value ? json_is_true(value) : fallback;
    return !value || json_is_boolean(value) ? LS_OK
                                            : refuse(from, LS_ERR_FORMAT, "%s must be true or false", key);
}

static ls_status require_flag(const settings *from, const char *key, bool supported) {
    bool value;
    LS_TRY(read_flag(from, key, supported, &value));
    return value == supported ? LS_OK
                              : refuse(from, LS_ERR_UNSUPPORTED, "%s is %s, which is not supported", key,
                                       value ? "true" : "false");
}

/* A NULL `value` leaves *out as it is. */
static ls_status read_number(const settings *from, const char *key, const json_t *value, double low,
                             double high, double *out) {
    if (!value)
        return LS_OK;
    *out = json_number_value(value);
    if (json_is_number(value) && *out >= low && *out <= high)
        return LS_OK;
    return refuse(from, LS_ERR_FORMAT, "%s must be a number from %g to %g", key, low, high);
}

static ls_status read_channels(const settings *from, const char *key, double low, double *out) {
    const json_t *value = setting(from, key);
    if (json_is_array(value) && json_array_size(value) != LS_IMAGE_CHANNELS)
        return refuse(from, LS_ERR_UNSUPPORTED, "%s must have a number each for red, green and blue", key);
    for (size_t c = 0; c < LS_IMAGE_CHANNELS; c++) {
        out[c] = 0.5;
        LS_TRY(read_number(from, key, json_is_array(value) ? json_array_get(value, c) : value, low, 1e6,
                           &out[c]));
    }
    return LS_OK;
}

static ls_status read_side(const settings *from, const char *key, const json_t *value, size_t *out) {
    json_int_t side = json_integer_value(value);
    *out = (size_t)side;
    if (side >= 1 && side <= LS_MAX_SEEN_SIDE)
        return LS_OK;
    return refuse(from, LS_ERR_UNSUPPORTED, "%s in whole pixels, from 1 to %d", key, LS_MAX_SEEN_SIDE);
}

/* From one number, a pair, or an object. */
static ls_status read_box(const settings *from, const char *rule, const json_t *value, size_t *height,
                          size_t *width) {
    const char *const keys[] = {"height", "width"};
    size_t *const sides[] = {height, width};
    for (size_t i = 0; i < LS_COUNT(keys); i++)
        LS_TRY(read_side(from, rule,
                         json_is_object(value)  ? json_object_get(value, keys[i])
                         : json_is_array(value) ? json_array_get(value, i)
                                                : value,
                         sides[i]));
    return LS_OK;
}

static ls_status read_convnext_size(ls_preprocessor *out, const settings *from, size_t side) {
    const json_t *size = setting(from, "size");
    if (!side && size)
        LS_TRY(read_side(from, "size must give a shortest_edge",
                         json_is_object(size) ? json_object_get(size, "shortest_edge") : size, &side));
    side = side ? side : CONVNEXT_SIDE;
    LS_TRY(require_flag(from, "do_center_crop", false));
    out->crop_share = 0.875;
    LS_TRY(read_number(from, "crop_pct", setting(from, "crop_pct"), 0.1, 1, &out->crop_share));
    out->height = out->width = side;
    if (side < CONVNEXT_SIDE)
        out->shortest_edge = (size_t)((double)side / out->crop_share);
    else
        out->resized_height = out->resized_width = side;
    return LS_OK;
}

static ls_status read_vit_size(ls_preprocessor *out, const settings *from, size_t side) {
    out->resized_height = out->resized_width = side ? side : USUAL_SIDE;
    if (!side && setting(from, "size"))
        LS_TRY(read_box(from, "size must give a height and a width", setting(from, "size"),
                        &out->resized_height, &out->resized_width));
    out->height = out->resized_height;
    out->width = out->resized_width;
    bool crops;
    LS_TRY(read_flag(from, "do_center_crop", false, &crops));
    if (!crops || side)
        return LS_OK;
    LS_TRY(read_box(from, "crop_size must give a height and a width", setting(from, "crop_size"),
                    &out->height, &out->width));
    if (out->height > out->resized_height || out->width > out->resized_width)
        return refuse(from, LS_ERR_UNSUPPORTED, "%s is larger than size", "crop_size");
    return LS_OK;
}

static ls_status read_kind(const settings *from, const json_t *config, bool *convnext) {
    const char *kind = json_string_value(setting(from, "image_processor_type"));
    kind = kind ? kind : json_string_value(setting(from, "feature_extractor_type"));
    const char *model_type = json_string_value(json_object_get(config, "model_type"));
    *convnext = kind ? strncmp(kind, "ConvNext", 8) == 0 : model_type && strcmp(model_type, "resnet") == 0;
    if (!kind || *convnext || strncmp(kind, "ViT", 3) == 0)
        return LS_OK;
    return refuse(from, LS_ERR_UNSUPPORTED,
                  "%.80s is not supported; ConvNextImageProcessor and ViTImageProcessor are", kind);
}

static ls_status read_values(ls_preprocessor *out, const settings *from) {
    bool rescales, normalizes;
    LS_TRY(read_flag(from, "do_rescale", true, &rescales));
    LS_TRY(read_flag(from, "do_normalize", true, &normalizes));
    out->scale = rescales ? 1.0 / 255 : 1;
    if (rescales)
        LS_TRY(read_number(from, "rescale_factor", setting(from, "rescale_factor"), 1e-6, 1e6, &out->scale));
    for (size_t c = 0; c < LS_IMAGE_CHANNELS; c++)
        out->deviation[c] = 1;
    if (!normalizes)
        return LS_OK;
    LS_TRY(read_channels(from, "image_mean", -1e6, out->mean));
    return read_channels(from, "image_std", 1e-6, out->deviation);
}

static ls_status read_settings(ls_preprocessor *out, const settings *from, const json_t *config,
                               size_t side) {
    bool convnext;
    LS_TRY(read_kind(from, config, &convnext));
    LS_TRY(require_flag(from, "do_resize", true));
    LS_TRY(convnext ? read_convnext_size(out, from, side) : read_vit_size(out, from, side));
    const json_t *resample = setting(from, "resample");
    json_int_t filter = resample   ? json_integer_value(resample)
                        : convnext ? LS_FILTER_BICUBIC
                                   : LS_FILTER_BILINEAR;
    if (filter != LS_FILTER_BILINEAR && filter != LS_FILTER_BICUBIC)
        return refuse(from, LS_ERR_UNSUPPORTED, "%s must be 2 (bilinear) or 3 (bicubic)", "resample");
    out->filter = (ls_filter)filter;
    return read_values(out, from);
}

ls_status ls_preprocessor_load(ls_preprocessor *out, const char *folder, const json_t *config, size_t side) {
    *out = (ls_preprocessor){0};
    json_t *json;
    LS_TRY(ls_json_load(&json, folder, LS_PREPROCESSOR_FILE, JSON_OBJECT, false));
    if (!json && !side) {
        json_int_t configured = json_integer_value(json_object_get(config, "image_size"));
        side = configured > 0 ? (size_t)configured : USUAL_SIDE;
    }
    ls_status status =
        side <= LS_MAX_SEEN_SIDE
            ? read_settings(out, &(settings){json, folder}, config, side)
            : ls_fail(LS_ERR_ARGUMENT, "the image size is %zu, but the limit is %d", side, LS_MAX_SEEN_SIDE);
    json_decref(json);
    return status;
}

static json_t *box_json(size_t height, size_t width) {
    return json_pack("{s:i, s:i}", "height", (int)height, "width", (int)width);
}

static json_t *size_json(const ls_preprocessor *p) {
    if (p->crop_share > 0)
        return json_pack("{s:s, s:{s:i}, s:f}", "image_processor_type", "ConvNextImageProcessor", "size",
                         "shortest_edge", (int)p->height, "crop_pct", p->crop_share);
    bool crops = p->height < p->resized_height || p->width < p->resized_width;
    return json_pack("{s:s, s:o, s:b, s:o}", "image_processor_type", "ViTImageProcessor", "size",
                     box_json(p->resized_height, p->resized_width), "do_center_crop", crops, "crop_size",
                     box_json(p->height, p->width));
}

json_t *ls_preprocessor_json(const ls_preprocessor *p) {
    json_t *json = size_json(p);
    json_t *rest =
        json_pack("{s:b, s:i, s:b, s:f, s:b, s:[fff], s:[fff]}", "do_resize", 1, "resample", (int)p->filter,
                  "do_rescale", 1, "rescale_factor", p->scale, "do_normalize", 1, "image_mean", p->mean[0],
                  p->mean[1], p->mean[2], "image_std", p->deviation[0], p->deviation[1], p->deviation[2]);
    if (json_object_update_new(json, rest) == 0)
        return json;
    json_decref(json);
    return NULL;
}
