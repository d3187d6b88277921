import pandas as pd
import pyarrow.parquet as pq

import simstudy


def test_a_column_that_an_older_file_lacks_is_missing_there(reference, reference_copy):
    path = min((reference_copy / "fits").iterdir())
    older = pq.read_table(path).drop_columns("starts")
    pq.write_table(older, path)
    store, whole = simstudy.Store(reference_copy), simstudy.Store(reference).read("fits")
    pd.testing.assert_frame_equal(
        store.read("fits").drop(columns="starts"), whole.drop(columns="starts")
    )
    assert store.read("fits", ["starts"])["starts"].isna().sum() == len(older)
    assert len(store.read("fits", ["loglik"], [("starts", ">", 0)])) == len(whole) - len(older)
