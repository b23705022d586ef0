// What an empty graph shows: how to send the first event.
import { API } from "../core/api.js";
import { useApi } from "../core/loading.js";
import { html } from "../core/ui.js";
import { State } from "../parts/states.js";
import { Command, Notice } from "../parts/widgets.js";

const EVENT = '{"job": "export", "run_id": "1", "inputs": ["orders"], "outputs": ["report"]}';
const quoted = (text) => `'${text.replaceAll("'", "%27")}'`;

export function Welcome({ me }) {
  const { data: status } = useApi("status", {}, { everyMs: 3000, live: false });
  if (me.restricted && !me.may_push) {
    return html`
      <${State} icon="lock" title="Nothing to show for this key">
        <p>
          No dataset or job that the role ${me.role} may see has been reported. This page changes as soon as one
          is.
        </p>
      <//>
    `;
  }
  const command = [
    `curl ${quoted(new URL("lineage", API).href)}`,
    me.key_needed && '-H "Authorization: Bearer $KEY"',
    "-H 'Content-Type: application/json'",
    `-d '${EVENT}'`,
  ];
  return html`
    <${State} icon="route" title="No lineage yet">
      <p>
        Send a first event, and it appears here by itself. This one says that a job read <code>orders</code>
        ${" "}and wrote <code>report</code>.
      </p>
      <${Command} text=${command.filter(Boolean).join(" \\\n  ")} />
      ${
        me.key_needed &&
        html`
          <p>
            Set <code>KEY</code> to a key whose role may push.
          </p>
        `
      }
      <p>
        Airflow, Spark, dbt and Flink report through OpenLineage. Give its HTTP transport the URL${" "}
        <code>${new URL("../..", API).href}</code>
      </p>
      ${
        status?.workers === 0 &&
        html`
          <${Notice} tone="warn" icon="triangle-exclamation-point">
            No worker is running, so events will wait in Kafka. Start one with <code>streamlineage run</code>.
          <//>
        `
      }
    <//>
  `;
}
