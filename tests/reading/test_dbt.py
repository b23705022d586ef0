import pytest

from tests.graph.building import records_of
from tests.support.events import complete, dataset, input_field


@pytest.mark.parametrize(
    ("namespace", "inputs", "disabled", "expected"),
    [
        ("db://wh", ["dw.dev.paid", "dw.dev.unpaid"], [], ["dw.dev.paid", "dw.raw.rates"]),
        ("snowflake://a-b", ["dw.dev.paid"], [], ["DW.DEV.PAID", "DW.RAW.RATES"]),
        ("db://wh", ["dw.dev.paid", "dw.raw.paid"], [], ["dw.raw.rates"]),
        ("db://wh", [], [], ["dw.raw.rates"]),
        ("db://wh", ["dw.dev.paid"], ["dbt"], ["__dbt__cte__paid", "dw.raw.rates"]),
    ],
)
def test_an_ephemeral_models_cte_takes_its_name_among_the_inputs(namespace, inputs, disabled, expected):
    fields = [input_field(name, "amount", namespace=namespace) for name in ("__dbt__cte__paid", "dw.raw.rates")]
    output = dataset("dw.dev.orders", namespace, columns={"euros": fields})
    event = complete("r1", inputs=[dataset(name, namespace) for name in inputs], outputs=[output])
    [column] = [record for topic, _, record in records_of([event], names={"disable": disabled}) if topic == "columns"]
    assert [each["name"] for each in column["inputs"]] == expected
