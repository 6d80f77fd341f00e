#include "formats/table/items.h"

#include "core/memory.h"
#include "formats/table/cell.h"
#include "formats/table/json_value.h"

static ls_text after(ls_text text, size_t size) {
    return ls_cell_trim((ls_text){text.data + size, text.size - size});
}

static ls_status decode(ls_row *decoded, ls_text rest) {
    if (rest.data[0] != '[' || rest.data[rest.size - 1] != ']')
        return ls_fail(LS_ERR_BAD_ROW, "is not a list, such as [\"a\", \"b\"]");
    if (after(rest, 1).size == 1)
        return LS_OK;
    do {
        rest = after(rest, 1);
        if (rest.data[0] == '[' || rest.data[0] == '{' || rest.data[0] == 'n' || rest.data[0] == 'N')
            return ls_fail(LS_ERR_BAD_ROW, "must list strings or numbers, and item %zu is neither",
                           decoded->count + 1);
        ls_json_scan scan = {0};
        ls_json_scan_value(&scan, rest);
        ls_status status = ls_json_set_field(decoded, decoded->count, (ls_text){rest.data, scan.size});
        if (status != LS_OK)
            return status == LS_ERR_BAD_ROW ? ls_fail(status, "is %s", ls_last_error()) : status;
        rest = after(rest, scan.size);
    } while (rest.size > 1 && rest.data[0] == ',');
    return rest.size == 1 ? LS_OK : ls_fail(LS_ERR_BAD_ROW, "is not valid JSON: expected , or ]");
}

ls_status ls_items_split(ls_items *items, ls_text field, uint64_t line, uint64_t line_step) {
    ls_row_clear(&items->decoded);
    if (ls_cell_is_blank(field))
        return LS_OK;
    LS_TRY(decode(&items->decoded, ls_cell_trim(field)));
    LS_TRY(LS_RESERVE(items->texts, items->text_capacity, items->decoded.count));
    LS_TRY(LS_RESERVE(items->lines, items->line_capacity, items->decoded.count));
    for (size_t i = 0; i < items->decoded.count; i++) {
        items->texts[i] = ls_row_field(&items->decoded, i);
        items->lines[i] = line + i * line_step;
    }
    return LS_OK;
}

void ls_items_free(ls_items *items) {
    ls_row_free(&items->decoded);
    ls_free(items->texts);
    ls_free(items->lines);
}
