// What an empty graph shows: how to send the first event.
import { API } from "../core/api.js";
import { html } from "../core/ui.js";
import { State } from "../parts/states.js";
import { Command } from "../parts/widgets.js";

const EVENT = '{"job": "export", "run_id": "1", "inputs": ["orders"], "outputs": ["report"]}';
const quoted = (text) => `'${text.replaceAll("'", "%27")}'`;

export function Welcome({ me }) {
  if (me.restricted) {
    return html`
      <${State} icon="lock" title="Nothing to show for this key">
        <p>
          The role ${me.role} may see only part of the graph, and nothing in that part has been reported. The rest
          may be full.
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
    <//>
  `;
}
