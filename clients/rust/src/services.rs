//! Expands the generated lists of services, operations and methods.

use crate::features::{self, LaterFields, is_set};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{GrpcMethod, Streaming};

use crate::call::{Call, Opening, OperationRequest, Waiting};
use crate::client::Client;
use crate::proto::{self, OperationOptions, WaitOptions, outcome};
use crate::query::{OnController, Query};
use crate::transport::Transport;
use crate::{files, values};

macro_rules! stubs {
    ($($accessor:ident: $module:ident::$stub:ident,)*) => {
        /// The generated stubs. They share the client's connection, and cost little to make.
        impl Client {$(
            #[doc = concat!("A [`proto::", stringify!($module), "::", stringify!($stub), "`].")]
            pub fn $accessor(&self) -> proto::$module::$stub<Transport> {
                proto::$module::$stub::new(self.transport()).max_decoding_message_size(usize::MAX)
            }
        )*}
    };
}

macro_rules! streaming {
    ($($service:literal / $method:ident,)*) => {
        pub fn answers_with_a_stream(rpc: &GrpcMethod) -> bool {
            matches!((rpc.service(), rpc.method()), $(($service, stringify!($method)))|*)
        }
    };
}

macro_rules! operations {
    ($($request:ident => $stub:ident.$method:ident -> $variant:ident($output:ident),)*) => {$(
        impl OperationRequest for proto::$request {
            type Output = proto::$output;

            fn options_mut(&mut self) -> &mut OperationOptions {
                self.options.get_or_insert_default()
            }

            fn features(&self) -> Vec<&'static str> {
                self.later_fields()
            }

            fn send(self, client: &Client) -> Opening {
                let mut stub = client.$stub();
                Box::pin(async move { stub.$method(self).await })
            }

            fn output(result: outcome::Result) -> Option<Self::Output> {
                match result {
                    outcome::Result::$variant(output) => Some(output),
                    _ => None,
                }
            }
        }
    )*};
}

macro_rules! on_controller {
    ($($request:ident,)*) => {$(
        impl OnController for proto::$request {
            fn controller_mut(&mut self) -> &mut String {
                &mut self.controller
            }
        }
    )*};
}

macro_rules! waiting {
    ($($request:ident,)*) => {$(
        impl Waiting for proto::$request {
            fn wait_mut(&mut self) -> &mut WaitOptions {
                self.wait.get_or_insert_default()
            }
        }
    )*};
}

macro_rules! ask {
    ($client:ident, $request:ident, $stub:ident.$method:ident) => {{
        let client = $client.clone();
        Query::new($request, |request| async move {
            features::check(&client, LaterFields::later_fields(&request)).await?;
            Ok(client.$stub().$method(request).await?.into_inner())
        })
    }};
}

/// Joins every page, unless the request sets the size of one.
macro_rules! list {
    ($client:ident, $request:ident, $stub:ident.$method:ident, $items:ident) => {{
        let (client, mut stub) = ($client.clone(), $client.$stub());
        Query::new($request, |mut request| async move {
            features::check(&client, LaterFields::later_fields(&request)).await?;
            let mut whole = stub.$method(Clone::clone(&request)).await?.into_inner();
            while !whole.next_page_token.is_empty() && request.page_size == 0 {
                request.page_token = whole.next_page_token;
                let next = stub.$method(request.clone()).await?.into_inner();
                whole.$items.extend(next.$items);
                whole.next_page_token = next.next_page_token;
            }
            Ok(whole)
        })
    }};
}

include!("generated/glue.rs");
