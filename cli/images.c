#include "images.h"

#include "message.h"

void run_images(image_function *function, ls_context *context, const stream *flow, float *results) {
    ls_bytes images[BLOCK_ROWS];
    for (size_t row = 0; row < flow->count; row++)
        images[row] = (ls_bytes){flow->texts[row].data, flow->texts[row].size};
    ls_status status = function(context, images, flow->count, &flow->given->text, results);
    for (size_t row = 0; status == LS_ERR_BAD_ROW && row < flow->count; row++)
        if (ls_check_image(images[row]) != LS_OK) {
            ls_text name = stream_kept_fields(flow, row)[0];
            fail(EXIT_BAD_INPUT, "%.*s: %s (--skip-bad-rows leaves such files out)", (int)name.size,
                 name.data, ls_last_error());
        }
    check(status);
}
