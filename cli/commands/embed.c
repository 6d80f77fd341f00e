#include "commands/commands.h"
#include "images.h"
#include "job.h"
#include "message.h"
#include "npy.h"
#include "team.h"

#include <stdlib.h>

static void add_json_line(stream *flow, size_t row, const float *embedding, size_t width) {
    buffer *line = &flow->out.pending;
    buffer_add_string(line, "{");
    kept_columns_add_json(&flow->kept, stream_kept_fields(flow, row), line);
    buffer_add_string(line, "\"embedding\": ");
    buffer_add_floats(line, embedding, width);
    buffer_add_string(line, "}\n");
}

static void embed_block(const job *work, float *embeddings) {
    const stream *flow = &work->flow;
    if (flow->in.kind == TASK_IMAGE)
        run_images(ls_embed_images, work->engine.context, flow, embeddings);
    else
        check(ls_embed(work->engine.context, flow->texts, flow->count, &flow->given->text, embeddings));
}

static void embed(const settings *given) {
    bool as_matrix = output_format_of(given->out, FORMAT_JSONL | FORMAT_NPY) == FORMAT_NPY;
    if (as_matrix && given->kept_columns.count)
        fail(EXIT_BAD_INPUT, "a .npy file holds only numbers, so it cannot take --keep-columns; write "
                             "--out X.jsonl, or join by position: the matrix has the records' order");
    if (given->text.prompt && given->text.prompt_name)
        fail(EXIT_BAD_INPUT, "give --prompt or --prompt-name, not both");

    job work;
    stream *flow = &work.flow;
    job_open(&work, embed_command.name, given);
    job_load_model(&work);
    bool sees = task_of(work.engine.model) == TASK_IMAGE;
    job_open_input(&work, (input_request){.kind = sees ? TASK_IMAGE : TASK_CLASSIFY});
    job_keep_columns(&work, must_have(json_pack("[s]", "embedding")));
    size_t width = ls_model_embedding_size(work.engine.model);
    float *embeddings = allocate(BLOCK_ROWS * width, sizeof *embeddings);
    embed_block(&work, embeddings); /* of no rows, which checks the model and the flags */

    if (as_matrix && team_is_first())
        npy_start(&flow->out, width);
    job_start(&work);
    while (job_next(&work)) {
        embed_block(&work, embeddings);
        for (size_t row = 0; row < flow->count; row++) {
            if (as_matrix)
                buffer_add(&flow->out.pending, embeddings + row * width, width * sizeof *embeddings);
            else
                add_json_line(flow, row, embeddings + row * width, width);
            output_flush_if_full(&flow->out);
        }
    }
    if (as_matrix && team_is_first())
        npy_finish(&flow->out, flow->rows, width);
    job_close(&work);
    free(embeddings);
}

static const flag output_flags[] = {
    {"--out", "X", FLAG_NAME, SETTING(out), .help = "write X.npy, an f32 matrix, or X.jsonl",
     .otherwise = "JSON Lines on standard output"},
    KEEP_COLUMNS_FLAG,
    {0},
};

static const flag_section sections[] = {
    {"Model", {model_flags, hub_flags, prompt_flags, inference_flags}},
    {"Input", {input_flags}},
    {"Output", {output_flags, message_flags}},
    {JOB_HEADING, {job_flags}},
    {LAYOUT_HEADING, {layout_flags, inference_layout_flags, pipeline_flags}},
    {0},
};

const command embed_command = {
    .name = "embed",
    .summary = "turn texts into vectors",
    .usage = "--model M FILE",
    .description = "Prints {\"embedding\": [...]} for each record, in order, pooled and normalised as the "
                   "model's folder says.",
    .examples = "  lockstep embed --model sentence-transformers/all-MiniLM-L6-v2 texts.txt \\\n"
                "      --out vectors.npy\n"
                "  lockstep embed --model intfloat/e5-small-v2 news.csv --prompt 'passage: ' \\\n"
                "      --text-column title --text-column body --keep-columns id\n"
                "  lockstep embed --model model passages.jsonl.gz --shard 1/4 --resume \\\n"
                "      --out vectors-1.npy\n",
    .operand = FILE_OPERAND,
    .sections = sections,
    .run = embed,
};
