SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  tryItOutEnabled: true,
  // By default the schema is sent to another site to be checked.
  validatorUrl: null,
});
