/* Finding and inferring columns. */
#include "support/table.h"

/* Infers both columns, giving 0 for either that is not chosen and else its number from 1. */
static ls_status infer(const char *content, size_t *text, size_t *label) {
    ls_table *table;
    LS_TRY(open_content(&table, "a.csv", content, NULL));
    *text = *label = LS_NO_COLUMN;
    ls_status status = ls_table_infer_columns(table, text, label);
    ls_table_close(table);
    ++*text;
    ++*label;
    return status;
}

#define SIX_ROWS(id)                                                                                         \
    id "it is good,up\n" id "it is bad,down\n" id "so very good,up\n" id "not for me,down\n" id              \
       "I like it,up\n" id "never again,down\n"

static void columns_are_chosen_by_name_and_then_by_content(void **state) {
    (void)state;
    static const struct {
        const char *content;
        size_t text, label;
    } cases[] = {
        {"text,category\n", 1, 2},
        {"ID, LABEL , Sentence\n", 3, 2},
        {",review,sentiment\n", 2, 3},
        {"title,content,class\n", 2, 3},
        {"label_text,label,text\n", 3, 2},
        {"ticketId,Ticket Body,ticket_category\n", 2, 3},
        {"anfrage,grund\n" SIX_ROWS(""), 1, 2},
        {"user_id,text,mood\n" SIX_ROWS("7,"), 2, 3},
        {"Customer message,Ticket category\n" SIX_ROWS(""), 1, 2},
        {"Ticket text,Assigned team\n" SIX_ROWS(""), 1, 2},
        {SIX_ROWS(""), 1, 2},
        {"1,今天天气很好啊朋友\n0,我的卡还没有寄到呢\n1,请把钱退还给我好吗\n", 2, 1},
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        size_t text = 0, label = 0;
        assert_ok(infer(cases[i].content, &text, &label));
        assert_int_equal(text, cases[i].text);
        assert_int_equal(label, cases[i].label);
    }
}

static void an_ambiguous_choice_lists_the_columns_and_names_the_flag(void **state) {
    (void)state;
    size_t text, label;
    assert_fails(infer("question,answer,label\n", &text, &label), LS_ERR_ARGUMENT,
                 "--text-column. Its columns are \"question\", \"answer\", \"label\"");
    assert_fails(infer("text,text,label\n", &text, &label), LS_ERR_ARGUMENT, "--text-column");
    assert_fails(infer("text,category,intent\n", &text, &label), LS_ERR_ARGUMENT, "--label-column");
    assert_fails(infer("site,text,mood\n" SIX_ROWS("web,"), &text, &label), LS_ERR_ARGUMENT,
                 "--label-column");
    assert_fails(infer("n,text\n1,a b\n2,c d\n", &text, &label), LS_ERR_NOT_FOUND, "--label-column");
    assert_fails(infer("id,label\n1,a\n2,b\n", &text, &label), LS_ERR_NOT_FOUND, "--text-column");
}

static void inference_takes_no_record(void **state) {
    (void)state;
    ls_table *table;
    size_t text = LS_NO_COLUMN;
    assert_ok(
        open_content(&table, "a.json", "[{\"n\":1,\"q\":\"a b\"},{\"n\":x},{\"n\":3,\"q\":\"c d\"}]", NULL));
    assert_ok(ls_table_infer_columns(table, &text, NULL));
    assert_int_equal(text, 1);
    assert_renders(table, "n|q/1|a b/!1/3|c d");
}

static void a_column_is_found_by_name_or_number(void **state) {
    (void)state;
    ls_table *table;
    size_t column;
    assert_ok(open_content(&table, "a.csv", "Text,label,1,note,note\n", NULL));
    static const struct {
        const char *name;
        size_t column;
    } cases[] = {{"Text", 0}, {" tEXT", 0}, {"2", 1}, {"1", 2}, {"note.1", 4}};
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        assert_ok(ls_table_find_column(table, cases[i].name, &column));
        assert_int_equal(column, cases[i].column);
    }
    assert_fails(ls_table_find_column(table, "note", &column), LS_ERR_ARGUMENT, "by its number");
    assert_fails(ls_table_find_column(table, "body", &column), LS_ERR_NOT_FOUND, "\"Text\", \"label\"");
    assert_fails(ls_table_find_column(table, "0", &column), LS_ERR_NOT_FOUND, "no column \"0\"");
    assert_fails(ls_table_find_column(table, "6", &column), LS_ERR_NOT_FOUND, "no column \"6\"");
    ls_table_close(table);
}

static void a_weak_name_wins_only_if_the_content_agrees(void **state) {
    (void)state;
    size_t text = 0, label = 0;
    assert_fails(infer("Subject,Complaint,Team\n" SIX_ROWS("Re: ticket,"), &text, &label), LS_ERR_ARGUMENT,
                 "--text-column");
    assert_fails(infer("rating,text,Team\n" SIX_ROWS("5,"), &text, &label), LS_ERR_ARGUMENT,
                 "--label-column");
    assert_ok(infer("site,question,topic\n"
                    "a,is it good,up\nb,is it bad,down\nc,is it late,up\n",
                    &text, &label));
    assert_int_equal(text, 2);
    assert_int_equal(label, 3);
}

/* The counts are those that the data sets' authors publish. */
static void real_data_sets_are_read_whole(void **state) {
    (void)state;
    static const struct {
        const char *name;
        size_t given_text, label, records;
    } sets[] = {
        {"banking77/train.csv", LS_NO_COLUMN, 1, 10003},
        {"sst2/dev.tsv", LS_NO_COLUMN, 1, 872},
        {"stsb/stsb-en-test.csv", 0, 2, 1379},
    };
    for (size_t i = 0; i < LS_COUNT(sets); i++) {
        ls_table *table;
        size_t text = sets[i].given_text, label = LS_NO_COLUMN, records = 0;
        assert_ok(ls_table_open(&table, real_data_path(sets[i].name).text, NULL));
        assert_ok(ls_table_infer_columns(table, &text, &label));
        assert_int_equal(text, 0);
        assert_int_equal(label, sets[i].label);
        const ls_text *fields;
        do {
            assert_ok(ls_table_next(table, &fields));
            records += fields != NULL;
        } while (fields);
        assert_int_equal(records, sets[i].records);
        ls_table_close(table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_are_chosen_by_name_and_then_by_content),
        cmocka_unit_test(an_ambiguous_choice_lists_the_columns_and_names_the_flag),
        cmocka_unit_test(inference_takes_no_record),
        cmocka_unit_test(a_column_is_found_by_name_or_number),
        cmocka_unit_test(a_weak_name_wins_only_if_the_content_agrees),
        cmocka_unit_test(real_data_sets_are_read_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
