/* Three small models with their data, like those of Lightning's parity benchmark. */
#ifndef LS_BENCH_SMALL_MODELS_H
#define LS_BENCH_SMALL_MODELS_H

#include "data/samples.h"

enum {
    SMALL_MODEL_MAX_PARAMETERS = 20
};

typedef struct small_model {
    ls_graph graph;
    ls_value losses;
    ls_samples samples;
    ls_weight_source weights; /* points at this struct, which therefore must not move */
    size_t batch_size, group_size;
    double learning_rate;

    uint64_t seed;
    float bounds[SMALL_MODEL_MAX_PARAMETERS]; /* of each parameter's uniform values; 0 for its role's constant
                                               */
} small_model;

/* `name` is "lstm", "mlp" or "cnn". `data_folder` holds mnist/ and cifar10/; the LSTM's data comes from
 * `seed`. It lasts as long as the program. */
LS_NODISCARD ls_status small_model_load(small_model *model, const char *name, const char *data_folder,
                                        uint64_t seed);

#endif
